"""Trains a vocabulary on a sample of a corpus."""

import io
import itertools
import json
import logging
import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import sentencepiece
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from ernie_pt.errors import InputError, require_range
from ernie_pt.prepare.annotate import annotate
from ernie_pt.prepare.corpus import Corpus, CorpusOptions, sample_documents
from ernie_pt.prepare.documents import RawDocument
from ernie_pt.prepare.out_folder import OutFolder
from ernie_pt.prepare.preview import log_example
from ernie_pt.prepare.segment.sentences import MAX_SENTENCE_CHARACTERS, sentence_starts, unwrap
from ernie_pt.text.characters import CHINESE
from ernie_pt.tokenizer.algorithms import MAX_WORD_CHARACTERS, bert_pipeline
from ernie_pt.tokenizer.bulk import BulkEncoder
from ernie_pt.tokenizer.formats.pipelines import pipeline_spec
from ernie_pt.tokenizer.formats.vocab_files import sentencepiece_spec
from ernie_pt.tokenizer.spec import SPECIAL_TOKENS, TokenizerSpec
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.tokens import BERT_TEMPLATE

log = logging.getLogger(__name__)

_COVERAGE = 0.9998
_REPORT_CHARACTERS = 1_000_000
_LONG_RUN = re.compile(r"\S{64}(?=\S)|\s{64}(?=\s)")
_ROUGH_WORD = re.compile(f"[{CHINESE}]|[^ \n{CHINESE}]+")


@dataclass(kw_only=True)
class VocabOptions(CorpusOptions):
    out: Path
    """The folder for the vocabulary."""
    size: int = 30_000
    """How many entries it has, special tokens included."""
    algorithm: Literal["wordpiece", "unigram", "bpe", "byte_bpe"] = "wordpiece"
    """BERT's WordPiece, one of SentencePiece's two, or byte-level BPE as in RoBERTa and ModernBERT."""
    cased: bool = False
    """Keep capitals and accents."""
    sample_characters: int = 50_000_000
    """Train on an even sample of about this size, which bounds the memory."""
    seed: int = 0
    """Chooses the sample."""

    def __post_init__(self) -> None:
        require_range(self, "size", low=16, high=1_000_000)
        require_range(self, "sample_characters", low=1)


@dataclass(frozen=True)
class VocabReport:
    """A new vocabulary's size, and how well it covers the text that it was trained on."""

    size: int
    unknown_rate: float
    """The share of tokens that are unknown, on up to a million characters of the sample."""
    tokens_per_character: float


def train_vocab(options: VocabOptions) -> VocabReport:
    """Train a vocabulary and save it. The same text and seed give the same ids."""
    corpus = Corpus(options, Path(options.out))
    out = OutFolder(options.out, corpus.files)
    out.require_room_for_vocabulary()
    sample = sample_documents(corpus, options.sample_characters, options.seed)
    log.info(
        f"Training on {sum(len(each.text) for each in sample):,} characters in {len(sample):,} documents."
    )
    others = {"wordpiece": _train_wordpiece, "byte_bpe": _train_byte_bpe}
    train = others.get(options.algorithm, _train_sentencepiece)
    tokenizer = ErnieTokenizer.from_spec(train(sample, options))
    if len(tokenizer) < options.size:
        log.warning(f"the text has only enough for {len(tokenizer):,} of the {options.size:,} entries.")
    log_example(sample[0], tokenizer)
    report = _measure(tokenizer, sample)
    out.save_vocabulary(tokenizer)
    return report


def _measure(tokenizer: ErnieTokenizer, sample: list[RawDocument]) -> VocabReport:
    sizes = np.cumsum([len(document.text) for document in sample])
    annotated = annotate(sample[: np.searchsorted(sizes, _REPORT_CHARACTERS) + 1], "spaces")
    ids, _ = BulkEncoder(tokenizer).encode(annotated.text, annotated.sentence_starts)
    unknown = np.count_nonzero(ids == tokenizer.unk_id)
    return VocabReport(len(tokenizer), float(unknown / max(1, len(ids))), len(ids) / len(annotated.text))


def _train_wordpiece(sample: list[RawDocument], options: VocabOptions) -> TokenizerSpec:
    specials = tuple(SPECIAL_TOKENS.values())
    spec = TokenizerSpec(
        pieces=specials, rules="bert", lower=not options.cased, strip_accents=not options.cased
    )
    words = _count_words(sample, spec)
    if not words:
        raise InputError("the text has no words to learn a vocabulary from.")
    alphabet, spare = _choose_alphabet(words, options.size - len(specials), options.cased)
    known = set(alphabet)
    # The trainer breaks ties by id and numbers ## forms in hash order, unless they are all given up front.
    trainer = trainers.WordPieceTrainer(
        vocab_size=options.size, special_tokens=[*specials, *alphabet], show_progress=False
    )
    learner = Tokenizer(models.WordPiece(unk_token=SPECIAL_TOKENS["unk"]))
    learner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    learner.train_from_iterator(
        _repeat({w: n for w, n in words.items() if w[1:] and known >= set(w)}), trainer
    )
    learnt = learner.get_vocab()
    return replace(spec, pieces=(*sorted(learnt, key=learnt.__getitem__), *spare)[: options.size])


def _count_words(sample: list[RawDocument], spec: TokenizerSpec) -> Counter[str]:
    rough: Counter[str] = Counter()
    for document in sample:
        rough.update(document.text.split() if document.text.isascii() else _ROUGH_WORD.findall(document.text))
    pipeline = bert_pipeline(spec, {piece: index for index, piece in enumerate(spec.pieces)})
    normalize, cut = pipeline.normalizer.normalize_str, pipeline.pre_tokenizer.pre_tokenize_str
    words: Counter[str] = Counter()
    for text, count in rough.items():
        for word, _ in cut(normalize(text)):
            if len(word) <= MAX_WORD_CHARACTERS:
                words[word] += count
    return words


def _choose_alphabet(words: Counter[str], room: int, cased: bool) -> tuple[list[str], list[str]]:
    """Split the characters and their ## forms into those that get an entry, and spares for any room left."""
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            counts[character] += count
    # Text that comes later will have the keyboard's characters even if this sample does not.
    plain = string.digits + (string.ascii_letters if cased else string.ascii_lowercase)
    keyboard = plain + string.punctuation if room >= 1000 else ""
    inner = {character for word in words for character in word[1:]} | (set(plain) & set(keyboard))
    alphabet: list[str] = []
    spare: list[str] = []
    covered, total = 0, counts.total()
    for character in sorted({*counts, *keyboard}, key=lambda c: (c not in keyboard, -counts[c], c)):
        forms = [character, f"##{character}"] if character in inner else [character]
        limit = 0.95 * room if covered < _COVERAGE * total else room // 2
        (alphabet if len(alphabet) + len(forms) <= limit else spare).extend(forms)
        covered += counts[character]
    return alphabet, spare


def _repeat(words: dict[str, int]) -> Iterator[str]:
    """Spell word counts out as text, which is all that the trainer takes."""
    for word, count in words.items():
        for done in range(0, count, 1000):
            yield f"{word} " * min(1000, count - done)


def _train_byte_bpe(sample: list[RawDocument], options: VocabOptions) -> TokenizerSpec:
    specials, alphabet = list(SPECIAL_TOKENS.values()), pre_tokenizers.ByteLevel.alphabet()
    if options.size < (least := len(specials) + len(alphabet)):
        raise InputError(
            f"--size is {options.size}, but the bytes and the special tokens need {least} entries."
        )
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.NFC()
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    learner.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=options.size,
        special_tokens=specials,
        initial_alphabet=alphabet,
        min_frequency=2,
        show_progress=False,
    )
    texts = (unwrap(each.text) if each.split else each.text for each in sample)
    parts = (part for text in texts for part in _short_runs(text if options.cased else text.lower()))
    learner.train_from_iterator(parts, trainer)
    # The mask stands for a word together with the space before it.
    added = {n: {"content": t, "lstrip": t == SPECIAL_TOKENS["mask"]} for n, t in enumerate(specials)}
    spec = pipeline_spec(
        json.loads(learner.to_str()), dict(SPECIAL_TOKENS), BERT_TEMPLATE, added, options.out
    )
    return replace(spec, lower=not options.cased)


def _short_runs(text: str) -> Iterator[str]:
    """Break a text inside its very long words, since the trainer's time grows with the square of a word."""
    cuts = [0, *(run.end() for run in _LONG_RUN.finditer(text)), len(text)]
    return (text[start:end] for start, end in itertools.pairwise(cuts))


def _train_sentencepiece(sample: list[RawDocument], options: VocabOptions) -> TokenizerSpec:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=_sentences(sample),
            model_writer=model,
            model_type=options.algorithm,
            vocab_size=options.size,
            hard_vocab_limit=False,
            character_coverage=_COVERAGE,
            normalization_rule_name="nmt_nfkc" if options.cased else "nmt_nfkc_cf",
            max_sentence_length=4 * MAX_SENTENCE_CHARACTERS,
            num_threads=8,  # fixed, since it sets the order of sums
            minloglevel=2,
            control_symbols=[SPECIAL_TOKENS["mask"]],
            pad_id=0,
            bos_id=1,
            eos_id=2,
            unk_id=4,
            pad_piece=SPECIAL_TOKENS["pad"],
            bos_piece=SPECIAL_TOKENS["cls"],
            eos_piece=SPECIAL_TOKENS["sep"],
            unk_piece=SPECIAL_TOKENS["unk"],
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            raise InputError(
                f"--size is {options.size}, but the text's characters alone need {needed[1]} entries."
            ) from None
        raise InputError(
            f"SentencePiece could not learn from this text ({error}). Give it more text."
        ) from None
    return sentencepiece_spec(model.getvalue(), options.out)


def _sentences(sample: list[RawDocument]) -> Iterator[str]:
    for document in sample:
        text = unwrap(document.text) if document.split else document.text
        yield from (
            text[start:end].strip() for start, end in itertools.pairwise([*sentence_starts(text), None])
        )

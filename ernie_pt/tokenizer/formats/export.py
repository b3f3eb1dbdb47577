"""Writes a tokenizer in the files that transformers and PaddleNLP load with `AutoTokenizer`."""

import itertools
import re
import unicodedata
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms import added_tokens, bert_pipeline, ignores_case, scored_model
from ernie_pt.tokenizer.formats.folder import VOCAB
from ernie_pt.tokenizer.formats.tokenizer_json import ERNIE_ATOMS
from ernie_pt.tokenizer.spec import TokenizerSpec
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.atomic import write_text
from propeller_data.json_file import write_json

_PROBES = (
    'The keeper climbed 112 steps, and wrote "all well" in the log.',
    "It doesn't cost $1,000.50 (or 20%) a year; see e.g. os.path.join.",
    "In 1987, 12, then 3000000, people came to New York.",
    "  Two  spaces, a\ttab and a [MASK] here.",
    "A naïve café owner in Zürich said “déjà vu” — twice…",
    "It costs 5€ at 20°C, ±3×2.",
    "哈尔滨是黑龙江省的省会，人口约1000万。",
    "他用GPS导航，到了《红楼梦》里的“大观园”！",
    "臺灣的全形字：ＡＢＣ１２３。",
    "İstanbul, Москва, ひらがな and 한국어.",
)


def save_for_transformers(tokenizer: ErnieTokenizer, folder: str | Path) -> list[str]:
    """Returns a sentence on each thing that transformers will do differently."""
    spec, folder = tokenizer.spec, Path(folder)
    pipeline = _pipeline(tokenizer)
    tokenizer.save_pretrained(folder)
    write_text(folder / "tokenizer.json", pipeline.to_str())
    # BertTokenizer builds its own pipeline from these settings; the general class runs ours as it is.
    is_bert = spec.rules == "bert" and spec.wordpiece_prefix == "##"
    config = _bert_config(spec) if is_bert else _general_config(spec, "PreTrainedTokenizerFast")
    inputs = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
    write_json(folder / "tokenizer_config.json", config | _special_names(spec) | inputs)
    cause = "transformers cannot express all of this tokenizer's rules"
    if spec.rules == "sentencepiece":
        cause = "transformers can choose another of two equally likely cuts than SentencePiece does"
    return _compare(tokenizer, pipeline, cause)


def save_for_paddlenlp(tokenizer: ErnieTokenizer, folder: str | Path) -> list[str]:
    """Returns a sentence on each thing that PaddleNLP will do differently."""
    spec, folder = tokenizer.spec, Path(folder)
    tokenizer.save_pretrained(folder)
    if spec.sentencepiece_model:
        ends = {"bos_token": tokenizer.cls_token, "eos_token": tokenizer.sep_token}
        config = (
            _general_config(spec, "AlbertEnglishTokenizer") | ends | {"do_lower_case": ignores_case(spec)}
        )
        added = spec.pieces[len(ModelProto.FromString(spec.sentencepiece_model).pieces) :]
        notes = _albert_notes(spec)
    else:
        config, notes = _bert_config(spec), _wordpiece_notes(tokenizer)
        added = tuple(itertools.takewhile(spec.added.__contains__, reversed(spec.pieces)))[::-1]
        # It refuses an added word that is also in vocab.txt.
        write_text(folder / VOCAB, "".join(f"{p}\n" for p in spec.pieces[: len(spec.pieces) - len(added)]))
        if spec.split_chinese and spec.strip_accents == spec.lower:
            config = {"tokenizer_class": "ErnieTokenizer", "do_lower_case": spec.lower}
    write_json(folder / "tokenizer_config.json", config | _special_names(spec))
    if added:
        write_json(folder / "added_tokens.json", {word: tokenizer.vocab[word] for word in added})
    if whole := sum(spec.added.values()):
        notes.append(f"PaddleNLP also finds {whole:,} of the added words inside longer words.")
    return notes


def save_for_upstream(tokenizer: ErnieTokenizer, folder: str | Path) -> list[str]:
    """Save the tokenizer, and return a sentence on each thing that upstream's will do differently."""
    spec = tokenizer.spec
    tokenizer.save_pretrained(folder)
    if spec.rules == "sentencepiece":
        return ["Upstream's tokenizer cannot use this SentencePiece vocabulary. Tokenise with ernie-pt's."]
    theirs = ErnieTokenizer.from_spec(
        TokenizerSpec(pieces=spec.pieces, rules="ernie", specials=spec.specials)
    )
    words = [piece for piece in tokenizer.vocab if not piece.startswith(spec.wordpiece_prefix)]
    both = zip(tokenizer.encode_with_offsets(words), theirs.encode_with_offsets(words), strict=True)
    changed = sum(one[0] != other[0] for one, other in both)
    if spec.rules == "ernie" and not changed:
        return []
    return [
        "Upstream's tokenizer lowers case, keeps accents and cuts at every character "
        f"but ASCII letters and digits. {changed:,} of the vocabulary's {len(words):,} words get other ids."
    ]


def _special_names(spec: TokenizerSpec) -> dict[str, Any]:
    names: dict[str, Any] = {f"{role}_token": token for role, token in spec.specials.items()}
    extra = [token for token in spec.extra_specials if token in spec.pieces]
    return names | {"additional_special_tokens": extra} if extra else names


def _general_config(spec: TokenizerSpec, name: str) -> dict[str, Any]:
    return {"tokenizer_class": name, "do_lower_case": spec.lower, "keep_accents": not spec.strip_accents}


def _bert_config(spec: TokenizerSpec) -> dict[str, Any]:
    return {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": spec.lower,
        "strip_accents": spec.strip_accents,
        "tokenize_chinese_chars": spec.split_chinese,
    }


def _wordpiece_notes(tokenizer: ErnieTokenizer) -> list[str]:
    # PaddleNLP follows BERT, but also cuts words at symbols.
    imitation = bert_pipeline(tokenizer.spec, tokenizer.vocab)
    symbols = pre_tokenizers.Split(Regex(r"\p{S}"), "isolated")
    imitation.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), symbols])
    imitation.add_special_tokens(list(tokenizer.spec.specials.values()))
    if tokenizer.rules == "ernie":
        cause = "PaddleNLP keeps runs of non-ASCII letters together, where upstream's rules cut at each"
    else:
        cause = "PaddleNLP cuts words at symbols such as € and °, where BERT's rules do not"
    lost = sum(
        len(word := piece.removeprefix("##")) > (piece == word)
        and not word.isascii()
        and any(unicodedata.category(character)[0] == "S" for character in word)
        for piece in tokenizer.vocab
    )
    notes = _compare(tokenizer, imitation, cause)
    if lost and tokenizer.rules == "bert":
        notes.append(f"PaddleNLP never produces the {lost:,} entries that join a symbol to other characters.")
    return notes


def _albert_notes(spec: TokenizerSpec) -> list[str]:
    if spec.plain_quotes:
        return []
    notes = ["PaddleNLP reads `` and '' as a double quote; text without them is not affected."]
    if count := sum(bool(re.search(r"\d,$", piece)) for piece in spec.pieces):
        notes.append(f"PaddleNLP splits the {count:,} pieces that end in a digit and a comma.")
    return notes


def _compare(tokenizer: ErnieTokenizer, pipeline: Tokenizer, cause: str) -> list[str]:
    probes = [probe.replace("[MASK]", tokenizer.mask_token) for probe in _PROBES]
    ours = [ids for ids, _ in tokenizer.encode_with_offsets(probes)]
    theirs = [pipeline.encode(probe, add_special_tokens=False).ids for probe in probes]
    different = [probe for probe, a, b in zip(probes, ours, theirs, strict=True) if a != b]
    if not different:
        return []
    return [
        f"{cause}: {len(different)} of {len(probes)} test sentences get other ids, such as {different[0]!r}."
    ]


def _pipeline(tokenizer: ErnieTokenizer) -> Tokenizer:
    spec = tokenizer.spec
    if spec.rules == "sentencepiece":
        pipeline = _sentencepiece_pipeline(spec)
    else:
        pipeline = bert_pipeline(spec, tokenizer.vocab)
        pipeline.decoder = decoders.WordPiece(spec.wordpiece_prefix)
    if spec.rules == "ernie":
        spaces = normalizers.Replace(Regex(r"[\x1c-\x1f]"), " ")  # white space to Python alone
        pipeline.normalizer = normalizers.Sequence(
            [spaces, normalizers.Lowercase()] if spec.lower else [spaces]
        )
        pipeline.pre_tokenizer = pre_tokenizers.Split(Regex(ERNIE_ATOMS[spec.lower]), "removed", invert=True)
    specials = {*spec.specials.values(), *spec.extra_specials} & tokenizer.vocab.keys()
    tokens = [*(AddedToken(token, special=True, normalized=False) for token in specials), *added_tokens(spec)]
    pipeline.add_tokens(sorted(tokens, key=lambda token: tokenizer.vocab[token.content]))
    cls, sep = (tokenizer.cls_token, tokenizer.cls_id), (tokenizer.sep_token, tokenizer.sep_id)
    pipeline.post_processor = processors.BertProcessing(sep, cls)
    return pipeline


def _sentencepiece_pipeline(spec: TokenizerSpec) -> Tokenizer:
    proto = scored_model(spec)
    scored = [(piece.piece, piece.score) for piece in proto.pieces]
    ids = {piece: index for index, (piece, _) in enumerate(scored)}
    unknown, trainer = spec.specials["unk"], proto.trainer_spec
    if trainer.model_type == trainer.UNIGRAM:
        pipeline = Tokenizer(models.Unigram(scored, ids[unknown], trainer.byte_fallback))
    elif trainer.model_type == trainer.BPE:
        cuts = ((piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece)))
        merges = [(left, right) for left, right in cuts if left in ids and right in ids]
        pipeline = Tokenizer(
            models.BPE(ids, merges, unk_token=unknown, fuse_unk=True, byte_fallback=trainer.byte_fallback)
        )
    else:
        raise InputError("transformers can load only SentencePiece's unigram and BPE models.")
    steps: list[normalizers.Normalizer] = []
    if spec.plain_quotes:
        steps += [normalizers.Replace("``", '"'), normalizers.Replace("''", '"')]
    if spec.strip_accents:
        steps += [normalizers.NFKD(), normalizers.StripAccents()]
    if spec.lower:
        steps.append(normalizers.Lowercase())
    if proto.normalizer_spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap))
    pipeline.normalizer = normalizers.Sequence(steps)
    prefix = "always" if proto.normalizer_spec.add_dummy_prefix else "never"
    pipeline.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=prefix)]
    )
    pipeline.decoder = decoders.Metaspace(prepend_scheme=prefix)
    return pipeline

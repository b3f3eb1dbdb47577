"""BERT's rules: split at spaces, punctuation and Chinese characters, then apply WordPiece to each word."""

import itertools
import unicodedata
from collections.abc import Sequence
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.base import (
    NOT_IN_PADDLENLP,
    Algorithm,
    Encode,
    PaddleNLPForm,
    TransformersForm,
    added_tokens,
    class_config,
    tidy_spaces,
)
from ernie_pt.tokenizer.spec import TokenizerSpec
from propeller_data.tokens import BERT_TEMPLATE, ROBERTA_TEMPLATE

MAX_WORD_CHARACTERS = 100
"""A longer word is one unknown token."""
_CLASS_NAMES = {BERT_TEMPLATE: "BertTokenizer", ROBERTA_TEMPLATE: "MPNetTokenizer"}


class WordPiece(Algorithm):
    """BERT's tokenizer, run by the `tokenizers` library."""

    words_are_independent = True
    lower_strips_accents = True
    can_drop_words = True

    def make_encode(self) -> Encode:
        pipeline = bert_pipeline(self.spec, self.vocab)
        return lambda texts: [(each.ids, each.offsets) for each in pipeline.encode_batch(list(texts))]

    def decode(self, tokens: Sequence[str]) -> str:
        inner, first = self.spec.wordpiece_prefix, self.spec.sentencepiece_prefix
        words = (t[len(inner) :] if t.startswith(inner) else f" {t.removeprefix(first)}" for t in tokens)
        return tidy_spaces("".join(words).lstrip(" "))

    def for_transformers(self) -> TransformersForm:
        spec = self.spec
        pipeline = bert_pipeline(spec, self.vocab)
        pipeline.decoder = decoders.WordPiece(spec.wordpiece_prefix)
        # BertTokenizer builds a pipeline of its own from the settings, always with this prefix.
        has_class = spec.wordpiece_prefix == "##" and spec.template in _CLASS_NAMES
        return TransformersForm(_bert_config(spec) if has_class else class_config(spec), pipeline)

    def for_paddlenlp(self) -> PaddleNLPForm:
        spec = self.spec
        if spec.template not in _CLASS_NAMES:
            raise InputError(NOT_IN_PADDLENLP)
        config = _bert_config(spec)
        if spec.template == BERT_TEMPLATE and spec.split_chinese and spec.strip_accents == spec.lower:
            config = {"tokenizer_class": "ErnieTokenizer", "do_lower_case": spec.lower}
        added = list(itertools.takewhile(spec.added.__contains__, reversed(spec.pieces)))
        # PaddleNLP follows BERT, but also splits words at symbols.
        imitation = bert_pipeline(spec, self.vocab)
        symbols = pre_tokenizers.Split(Regex(r"\p{S}"), "isolated")
        imitation.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), symbols])
        imitation.add_special_tokens(list(spec.specials.values()))
        cause = "PaddleNLP cuts words at symbols such as € and °, where BERT's rules do not"
        notes = []
        if lost := sum(map(_joins_a_symbol, self.vocab)):
            notes.append(
                f"PaddleNLP never produces the {lost:,} entries that join a symbol to other characters."
            )
        return PaddleNLPForm(config, len(spec.pieces) - len(added), notes, imitation, cause)


def bert_pipeline(spec: TokenizerSpec, vocab: dict[str, int]) -> Tokenizer:
    """Build BERT's normaliser, word splitter and WordPiece model, with the added words."""
    pipeline = Tokenizer(
        models.WordPiece(
            vocab,
            unk_token=spec.specials["unk"],
            continuing_subword_prefix=spec.wordpiece_prefix,
            max_input_chars_per_word=MAX_WORD_CHARACTERS,
        )
    )
    pipeline.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=spec.split_chinese, strip_accents=spec.strip_accents, lowercase=spec.lower
    )
    pipeline.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pipeline.add_tokens(added_tokens(spec, pipeline))
    return pipeline


def _bert_config(spec: TokenizerSpec) -> dict[str, Any]:
    return {
        "tokenizer_class": _CLASS_NAMES[spec.template],
        "do_lower_case": spec.lower,
        "strip_accents": spec.strip_accents,
        "tokenize_chinese_chars": spec.split_chinese,
    }


def _joins_a_symbol(piece: str) -> bool:
    """Tell whether an entry has a symbol that does not stand alone, and is not all ASCII."""
    word = piece.removeprefix("##")
    is_joined = len(word) > 1 or word != piece
    return is_joined and not word.isascii() and any(unicodedata.category(c)[0] == "S" for c in word)

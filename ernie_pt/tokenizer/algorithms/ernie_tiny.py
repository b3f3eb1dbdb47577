"""The rules of upstream's ERNIE-tiny: jieba's words, each cut by SentencePiece and looked up in vocab.txt."""

import re
from collections.abc import Iterator

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.base import Encoded, PaddleNLPForm, TransformersForm, without_leading_space
from ernie_pt.tokenizer.algorithms.ernie import upstream_lengths
from ernie_pt.tokenizer.algorithms.sentencepiece import SentencePiece

TINY_MODEL = "subword/spm_cased_simp_sampled.model"
"""Where upstream's folder has the SentencePiece model."""
_ONLY_UPSTREAM = "{} cannot reproduce ERNIE-tiny's tokenizer. Export with --format ernie or inference."
_BLOCK = re.compile(r"([\u4e00-\u9fd5a-zA-Z0-9+#&._%-]+)|\r\n|.", re.DOTALL)
_COMPOUND = re.compile(r"[a-zA-Z0-9]+(?:[._-][a-zA-Z0-9]+)+%?")
_PART = re.compile(r"[a-zA-Z0-9]+(?:\.[0-9]+)?%?|.")


def jieba_words(text: str) -> Iterator[str]:
    """Cut a text as Python's jieba does. Its Rust port knows more characters, and keeps "a-b.c" whole."""
    import rjieba  # its dictionary takes time and memory that other rules never need

    for block in _BLOCK.finditer(text):
        for word in rjieba.cut(block[0]) if block[1] else [block[0]]:
            yield from _PART.findall(word) if _COMPOUND.fullmatch(word) else [word]


class ErnieTiny(SentencePiece):
    """Upstream's `ErnieTinyTokenizer`, with character offsets. The model's own ids are not used."""

    model_has_the_ids = False
    upstream_model_file = TINY_MODEL

    def kept_lengths(self, first: int, second: int, limit: int) -> tuple[int, int]:
        return upstream_lengths(first, second, limit)

    def for_transformers(self) -> TransformersForm:
        raise InputError(_ONLY_UPSTREAM.format("transformers"))

    def for_paddlenlp(self) -> PaddleNLPForm:
        raise InputError(_ONLY_UPSTREAM.format("PaddleNLP, whose class of that name finds other words,"))

    def _encode(self, text: str) -> Encoded:
        prepared = text.lower() if self.spec.lower else text
        unknown = self.vocab[self.spec.specials["unk"]]
        ids, offsets, at = [], [], 0
        for word in jieba_words(prepared):
            encoded = self._processor.encode_as_offset_mapping(word)
            ids += [self.vocab.get(piece, unknown) for piece in encoded["pieces"]]
            offsets += [(at + start, at + end) for start, end in encoded["offsets"]]
            at += len(word)
        if len(prepared) != len(text):  # lower case can be longer than the character that it came from
            origins = [*(index for index, each in enumerate(text) for _ in each.lower()), len(text)]
            offsets = [(origins[start], origins[end]) for start, end in offsets]
        return ids, without_leading_space(text, offsets)

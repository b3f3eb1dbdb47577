"""Upstream's rules: split into atoms, then apply WordPiece to each.

An atom is a run of ASCII letters and digits, or any other single character that is not white space.
"""

import dataclasses
import re
from collections.abc import Sequence
from functools import lru_cache

from tokenizers import Regex, normalizers, pre_tokenizers

from ernie_pt.tokenizer.algorithms.base import Encode, Encoded, PaddleNLPForm, TransformersForm, class_config
from ernie_pt.tokenizer.algorithms.wordpiece import MAX_WORD_CHARACTERS, WordPiece
from ernie_pt.tokenizer.spec import TokenizerSpec

ERNIE_ATOM = re.compile(r"[a-zA-Z0-9]+|\S")
ATOM_PATTERNS = {False: ERNIE_ATOM.pattern, True: "i\u0307|(?:(?!i\u0307)[a-zA-Z0-9])+|\\S"}
"""For tokenizer.json, by whether the text is lower-cased first: İ is one atom, but then two characters."""


def upstream_lengths(first: int, second: int, limit: int) -> tuple[int, int]:
    """Truncate a pair by upstream's arithmetic, which keeps too much if both texts are over the limit."""
    half = limit // 2
    if first > second:
        return max(half, limit - second), half
    return min(half, limit - first), max(half, limit - first)


class ErnieWordPiece(WordPiece):
    """Upstream's tokenizer, with character offsets."""

    lower_strips_accents = False
    follows_upstream = True

    def __init__(self, spec: TokenizerSpec, vocab: dict[str, int]) -> None:
        super().__init__(spec, vocab)
        self.cut_atom = lru_cache(1 << 16)(self._longest_matches)

    def make_encode(self) -> Encode:
        return self._with_added_words(self._encode)

    def kept_lengths(self, first: int, second: int, limit: int) -> tuple[int, int]:
        return upstream_lengths(first, second, limit)

    def for_transformers(self) -> TransformersForm:
        lower, pipeline = self.spec.lower, super().for_transformers().pipeline
        spaces = normalizers.Replace(Regex(r"[\x1c-\x1f]"), " ")  # only Python counts these as white space
        pipeline.normalizer = normalizers.Sequence([spaces, normalizers.Lowercase()] if lower else [spaces])
        pipeline.pre_tokenizer = pre_tokenizers.Split(Regex(ATOM_PATTERNS[lower]), "removed", invert=True)
        return TransformersForm(class_config(self.spec), pipeline)

    def for_paddlenlp(self) -> PaddleNLPForm:
        cause = "PaddleNLP keeps runs of non-ASCII letters together, where upstream's rules cut at each"
        # These rules split at symbols too, so PaddleNLP loses no entry that they would use.
        return dataclasses.replace(super().for_paddlenlp(), notes=[], cause=cause)

    def _encode(self, texts: Sequence[str]) -> list[Encoded]:
        results = []
        for text in texts:
            ids, offsets = [], []
            for atom in ERNIE_ATOM.finditer(text):
                start, end = atom.span()
                for token, first, last in self.cut_atom(atom[0].lower() if self.spec.lower else atom[0]):
                    ids.append(token)
                    # Lower case can be longer than the character that it came from.
                    offsets.append((min(start + first, end - 1), min(start + last, end)))
            results.append((ids, offsets))
        return results

    def _longest_matches(self, atom: str) -> list[tuple[int, int, int]]:
        """Give the id, start and end of each longest match from the left, or of one unknown token."""
        unknown = [(self.vocab[self.spec.specials["unk"]], 0, len(atom))]
        if len(atom) > MAX_WORD_CHARACTERS:
            return unknown
        pieces, start = [], 0
        while start < len(atom):
            prefix = self.spec.wordpiece_prefix if start else self.spec.sentencepiece_prefix
            for end in range(len(atom), start, -1):
                if (token := self.vocab.get(prefix + atom[start:end])) is not None:
                    break
            else:
                return unknown
            pieces.append((token, start, end))
            start = end
        return pieces

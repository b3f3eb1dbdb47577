"""The tokenizer: upstream's interface over the rules of every algorithm."""

import dataclasses
import hashlib
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.text.characters import CHINESE
from ernie_pt.tokenizer.algorithms import ALGORITHMS
from ernie_pt.tokenizer.algorithms.base import Algorithm, Encode, Encoded
from ernie_pt.tokenizer.formats.folder import read_spec, with_tiny_rules, write_spec
from ernie_pt.tokenizer.formats.vocab_files import pieces_of
from ernie_pt.tokenizer.spec import TokenizerSpec
from propeller_data.tokens import TokenSpace

logger = logging.getLogger(__name__)

Ids = Sequence[int] | NDArray[np.integer]
_MUCH_UNKNOWN, _FEW_CHARACTERS = 0.2, 8


class ErnieTokenizer:
    """A vocabulary and its rules: upstream's from the constructor, a folder's own from `from_pretrained`."""

    def __init__(
        self,
        vocab: Mapping[str, int],
        unk_token: str = "[UNK]",
        sep_token: str = "[SEP]",
        cls_token: str = "[CLS]",
        pad_token: str = "[PAD]",
        mask_token: str = "[MASK]",
        wordpiece_prefix: str = "##",
        sentencepiece_prefix: str = "",
        lower: bool = True,
        encoding: str = "utf8",
        special_token_list: Sequence[str] = (),
    ) -> None:
        spec = TokenizerSpec(
            pieces=pieces_of(dict(vocab)),
            rules="ernie",
            lower=lower,
            wordpiece_prefix=wordpiece_prefix,
            sentencepiece_prefix=sentencepiece_prefix,
            specials={
                "pad": pad_token,
                "cls": cls_token,
                "sep": sep_token,
                "mask": mask_token,
                "unk": unk_token,
            },
            extra_specials=tuple(special_token_list),
        )
        self._adopt(spec, encoding)

    def _adopt(self, spec: TokenizerSpec, encoding: str, place: str = "the vocabulary") -> None:
        self.spec, self.encoding, self.lower = spec, encoding, spec.lower
        self.rules, self._has_warned = spec.rules, False
        self.vocab = {piece: index for index, piece in enumerate(spec.pieces)}
        if missing := [token for token in (*spec.specials.values(), *spec.added) if token not in self.vocab]:
            raise InputError(f"{place} has no {', '.join(missing)}. Add each on a line of its own.")
        tokens = [spec.specials[role] for role in ("pad", "cls", "sep", "mask", "unk")]
        self.pad_token, self.cls_token, self.sep_token, self.mask_token, self.unk_token = tokens
        self.pad_id, self.cls_id, self.sep_id, self.mask_id, self.unk_id = (self.vocab[t] for t in tokens)

    @classmethod
    def from_spec(
        cls, spec: TokenizerSpec, encoding: str = "utf8", place: str = "the vocabulary"
    ) -> "ErnieTokenizer":
        """Make the tokenizer that a spec defines. An error names `place` as the vocabulary's source."""
        tokenizer = cls.__new__(cls)
        tokenizer._adopt(spec, encoding, place)
        return tokenizer

    @classmethod
    def from_pretrained(
        cls, name_or_path: str | Path, force_download: bool = False, **options: Any
    ) -> "ErnieTokenizer":
        """Load a folder, a vocab.txt, a SentencePiece model or a Hugging Face name.

        `options` are the constructor's, and override what the files say. `force_download` is upstream's
        and has no effect: a cached download is renewed when it is stale.
        """
        path = Path(name_or_path)
        if not path.exists():
            from ernie_pt.hub import locate  # slow to import, and seldom needed

            path = locate(name_or_path, weights=False)
        spec = read_spec(path)
        encoding = options.pop("encoding", "utf8")
        specials = {role: options.pop(f"{role}_token", token) for role, token in spec.specials.items()}
        extra = tuple(options.pop("special_token_list", spec.extra_specials))
        if "lower" in options and ALGORITHMS[spec.rules].lower_strips_accents:
            options["strip_accents"] = options["lower"]
        spec = dataclasses.replace(spec, specials=specials, extra_specials=extra, **options)
        return cls.from_spec(spec, encoding, str(name_or_path))

    def save_pretrained(self, folder: str | Path) -> None:
        """Write vocab.txt, a record of the rules and, if there is one, the SentencePiece model."""
        write_spec(self.spec, Path(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_spec, (self.spec, self.encoding)

    def __len__(self) -> int:
        return len(self.spec.pieces)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that two tokenizers share exactly when they give the same ids to the same pieces."""
        return hashlib.sha256("\n".join(self.spec.pieces).encode()).hexdigest()[:16]

    @property
    def token_space(self) -> TokenSpace:
        specials = (self.pad_id, self.cls_id, self.sep_id, self.mask_id, self.unk_id)
        return TokenSpace(len(self), *specials, self.spec.template)

    @property
    def keeps_spaces(self) -> bool:
        """Whether white space is part of the tokens, so that a word's tokens depend on what is before it."""
        return self._algorithm.keeps_spaces

    @cached_property
    def _algorithm(self) -> Algorithm:
        return ALGORITHMS[self.rules](self.spec, self.vocab)

    @cached_property
    def cut_plain(self) -> Encode:
        """A function like `encode_with_offsets` for corpora, where special tokens are plain text."""
        return self._algorithm.make_encode()

    @cached_property
    def cut(self) -> Encode:
        """A function like `encode_with_offsets` that makes no checks and gives no warning."""
        return self._algorithm.make_encode_with_specials(lambda texts: self.cut_plain(texts))

    def encode_with_offsets(self, texts: Sequence[str]) -> list[Encoded]:
        """Tokenise each text into ids and their (start, end) in it. No special tokens are added."""
        if isinstance(texts, str):
            raise TypeError("encode_with_offsets takes a list of texts")
        _require_unicode(texts)
        encoded = self.cut(texts)
        if not self._has_warned:
            self._warn_if_much_is_unknown(texts, encoded)
        return encoded

    def _warn_if_much_is_unknown(self, texts: Sequence[str], encoded: list[Encoded]) -> None:
        """Count in characters, since one unknown token may stand for a whole sentence."""
        parts = [
            text[start:end]
            for text, (ids, offsets) in zip(texts, encoded, strict=True)
            if self.unk_id in ids
            for token, (start, end) in zip(ids, offsets, strict=True)
            if token == self.unk_id and text[start:end] != self.unk_token
        ]
        unknown, total = sum(map(len, parts)), sum(map(len, texts))
        if unknown >= max(_FEW_CHARACTERS, _MUCH_UNKNOWN * total):
            self._has_warned = True
            logger.warning(
                f"{unknown / total:.0%} of the text is unknown to the vocabulary, such as {parts[0][:20]!r}, "
                f"and the model sees only {self.unk_token} there. Check that the model suits this language."
            )

    def encode_words(self, words: Sequence[str]) -> list[list[int]]:
        """Tokenise words that were split beforehand, each as it would be in the middle of a sentence."""
        return [ids for ids, _ in self.encode_with_offsets([self._algorithm.as_word(word) for word in words])]

    def tokenize(self, text: str | bytes) -> list[str]:
        return self.convert_ids_to_tokens(self._ids(text))

    def _ids(self, text: str | bytes) -> list[int]:
        decoded = text.decode(self.encoding) if isinstance(text, bytes) else text
        return self.encode_with_offsets([decoded])[0][0]

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return [self.vocab.get(token, self.unk_id) for token in tokens]

    def convert_ids_to_tokens(self, ids: Ids) -> list[str]:
        """Look up each id. One without an entry, as in a padded embedding table, is the unknown token."""
        pieces = self.spec.pieces
        return [pieces[index] if 0 <= index < len(pieces) else self.unk_token for index in map(int, ids)]

    def readable_tokens(self, ids: Ids) -> list[str]:
        """Look up each id for a person to read: a byte-level token is shown as its text."""
        return [self._algorithm.readable(token) for token in self.convert_ids_to_tokens(ids)]

    def encode(
        self, text: str | bytes, pair: str | bytes | None = None, truncate_to: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Tokenise a text or a pair into a row's ids and type ids. `truncate_to` excludes CLS and SEP."""
        first: Ids = self._ids(text)
        second: Ids = self._ids(pair) if pair else []
        if truncate_to is not None:
            first, second = self.truncate(first, second, truncate_to)
        return self.build_for_ernie(first, second)

    def truncate(self, id1: Ids, id2: Ids, seqlen: int) -> tuple[Ids, Ids]:
        """Keep the start of each list, `seqlen` ids in all.

        The "ernie" rules repeat upstream's arithmetic, which keeps too many ids when both are longer than
        `seqlen` and the second is not the shorter.
        """
        first, second = self._algorithm.kept_lengths(len(id1), len(id2), seqlen)
        return id1[:first], id2[:second]

    def build_for_ernie(self, text_id: Ids, pair_id: Ids = ()) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Add the special tokens to one or two lists of ids, and return the row's token ids and type ids."""
        ids, type_ids = self.token_space.join(list(text_id), list(pair_id))
        return np.array(ids, np.int64), np.array(type_ids, np.int64)

    def decode(self, ids: Ids) -> str:
        """Turn ids into readable text. Case, accents and exact spacing are lost where the rules drop them."""
        return self._algorithm.decode(self.convert_ids_to_tokens(ids))

    def with_words(self, words: Iterable[str]) -> tuple["ErnieTokenizer", list[list[int]]]:
        """Make a tokenizer in which each word is one token, and list the old ids of each new entry.

        Old ids stay, and new entries follow them in order. A word that is already one token adds nothing.
        """
        added: dict[str, bool] = {}
        old_pieces = []
        caseless = self._algorithm.ignores_case()
        for given in words:
            _require_unicode([given])
            word = " ".join(given.split())
            word = word.lower() if caseless else word
            ids = self.cut([word])[0][0]
            if not ids or word in added or (len(ids) == 1 and ids[0] != self.unk_id):
                continue
            added[word] = not re.search(f"^[{CHINESE}]|[{CHINESE}]$", word)
            if word not in self.vocab:
                old_pieces.append(ids)
        pieces = (*self.spec.pieces, *(word for word in added if word not in self.vocab))
        spec = dataclasses.replace(self.spec, pieces=pieces, added=self.spec.added | added)
        return self.from_spec(spec, self.encoding), old_pieces

    def essential_ids(self) -> list[int]:
        """List what a smaller vocabulary needs to spell any word: the special entries and the characters."""
        spec = self.spec
        if not self._algorithm.can_drop_words:
            raise InputError(
                f"Words can be dropped from a WordPiece vocabulary, and this one is {self.rules}."
            )
        named = {*spec.specials.values(), *spec.extra_specials, *spec.added}
        prefixes = "|".join(map(re.escape, (spec.wordpiece_prefix, spec.sentencepiece_prefix)))
        character = re.compile(f".|(?:{prefixes})[^{CHINESE}]")
        return [
            index for index, piece in enumerate(spec.pieces) if piece in named or character.fullmatch(piece)
        ]

    def with_only(self, ids: Sequence[int]) -> "ErnieTokenizer":
        """Make a tokenizer of the entries `ids`, which include the `essential_ids`."""
        spec = dataclasses.replace(self.spec, pieces=tuple(self.spec.pieces[index] for index in ids))
        return self.from_spec(spec, self.encoding)


def _require_unicode(texts: Sequence[str]) -> None:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError("the text is not valid Unicode. Check the encoding that it was read with.") from None


class ErnieTinyTokenizer(ErnieTokenizer):
    """Upstream's class for ERNIE-tiny. `ErnieTokenizer.from_pretrained` reads that model's folder too."""

    def __init__(self, vocab: Mapping[str, int], sp_model_path: str | Path, **options: Any) -> None:
        super().__init__(vocab, **options)
        self._adopt(with_tiny_rules(self.spec, Path(sp_model_path)), self.encoding)

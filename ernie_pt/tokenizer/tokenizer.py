"""The tokenizer: upstream's interface over ERNIE's, BERT's and SentencePiece's rules."""

import dataclasses
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.text.characters import CHINESE
from ernie_pt.tokenizer.algorithms import Cutter, Encoded, ignores_case, keep_whole, make_cutter
from ernie_pt.tokenizer.formats.folder import read_spec, write_spec
from ernie_pt.tokenizer.formats.vocab_files import pieces_of
from ernie_pt.tokenizer.spec import Rules, TokenizerSpec
from propeller_data.tokens import TokenSpace

Ids = Sequence[int] | NDArray[np.integer]
_WIDE = f"{CHINESE}\u3000-\u303f\uff00-\uffef"
_NEEDLESS_SPACE = re.compile(
    rf"(?<=[{_WIDE}]) | (?=[{_WIDE}])| (?=[.,!?;:%)\]}}])|(?<=[(\[{{$]) | (?=' (?:s|t|d|m|re|ve|ll)\b)"
    r"|(?<=') (?=(?:s|t|d|m|re|ve|ll)\b)"
)


class ErnieTokenizer:
    """Turns text into ids. The constructor gives upstream's rules; `from_pretrained` gives a folder's own."""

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
        self.rules: Rules = spec.rules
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
        if "lower" in options and spec.rules == "bert":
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
        """Equal for two tokenizers exactly when they give the same ids to the same pieces."""
        return hashlib.sha256("\n".join(self.spec.pieces).encode()).hexdigest()[:16]

    @property
    def token_space(self) -> TokenSpace:
        return TokenSpace(len(self), self.pad_id, self.cls_id, self.sep_id, self.mask_id, self.unk_id)

    @cached_property
    def cut_plain(self) -> Cutter:
        """Like `encode_with_offsets`, but "[MASK]" and its kind are ordinary text, as in a corpus."""
        return make_cutter(self.spec, self.vocab)

    @cached_property
    def _cut(self) -> Cutter:
        tokens = (*self.spec.specials.values(), *self.spec.extra_specials)
        ids = {"[MASK]": self.mask_id} | {token: self.vocab.get(token, self.unk_id) for token in tokens}
        pattern = re.compile("|".join(map(re.escape, sorted(ids, key=len, reverse=True))))
        return keep_whole(self.cut_plain, pattern, ids.__getitem__)

    def encode_with_offsets(self, texts: Sequence[str]) -> list[Encoded]:
        """Each text's ids, with no special tokens added, and each id's (start, end) in that text."""
        if isinstance(texts, str):
            raise TypeError("encode_with_offsets takes a list of texts")
        try:
            "".join(texts).encode()
        except UnicodeEncodeError:
            raise InputError(
                "the text is not valid Unicode. Check the encoding that it was read with."
            ) from None
        return self._cut(texts)

    def tokenize(self, text: str | bytes) -> list[str]:
        return self.convert_ids_to_tokens(self._ids(text))

    def _ids(self, text: str | bytes) -> list[int]:
        return self.encode_with_offsets([text.decode(self.encoding) if isinstance(text, bytes) else text])[0][
            0
        ]

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return [self.vocab.get(token, self.unk_id) for token in tokens]

    def convert_ids_to_tokens(self, ids: Ids) -> list[str]:
        """An id without an entry, as in a model whose table is padded, reads as the unknown token."""
        pieces = self.spec.pieces
        return [pieces[index] if 0 <= index < len(pieces) else self.unk_token for index in map(int, ids)]

    def encode(
        self, text: str | bytes, pair: str | bytes | None = None, truncate_to: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Ids and type ids of CLS text SEP [pair SEP]. `truncate_to` does not count the special tokens."""
        first: Ids = self._ids(text)
        second: Ids = self._ids(pair) if pair else []
        if truncate_to is not None:
            first, second = self.truncate(first, second, truncate_to)
        return self.build_for_ernie(first, second)

    def truncate(self, id1: Ids, id2: Ids, seqlen: int) -> tuple[Ids, Ids]:
        """Keep the start of each, `seqlen` ids in all.

        The "ernie" rules repeat upstream's arithmetic, which keeps too many ids when both are longer than
        `seqlen` and the second is not the shorter.
        """
        half = seqlen // 2
        if self.rules != "ernie":
            first = min(len(id1), max(seqlen - half, seqlen - len(id2)))
            return id1[:first], id2[: seqlen - first]
        if len(id1) > len(id2):
            return id1[: max(half, seqlen - len(id2))], id2[:half]
        return id1[: min(half, seqlen - len(id1))], id2[: max(half, seqlen - len(id1))]

    def build_for_ernie(self, text_id: Ids, pair_id: Ids = ()) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Add the special tokens to one or two lists of ids, and return the row's token ids and type ids."""
        ids, type_ids = self.token_space.join(list(text_id), list(pair_id))
        return np.array(ids, np.int64), np.array(type_ids, np.int64)

    def decode(self, ids: Ids) -> str:
        """Readable text. Case, accents and the exact spacing are gone where the rules drop them."""
        tokens = self.convert_ids_to_tokens(ids)
        if self.rules == "sentencepiece":
            apart = {*self.spec.specials.values(), *self.spec.extra_specials, *self.spec.added}
            data = b"".join(
                bytes.fromhex(token[3:5])
                if re.fullmatch("<0x[0-9A-F]{2}>", token)
                else (f" {token}" if token in apart else token.replace("▁", " ")).encode()
                for token in tokens
            )
            return _NEEDLESS_SPACE.sub("", " ".join(data.decode(errors="replace").split()))
        inner, first = self.spec.wordpiece_prefix, self.spec.sentencepiece_prefix
        words = (t[len(inner) :] if t.startswith(inner) else f" {t.removeprefix(first)}" for t in tokens)
        return _NEEDLESS_SPACE.sub("", "".join(words).lstrip(" "))

    def with_words(self, words: Iterable[str]) -> tuple["ErnieTokenizer", list[list[int]]]:
        """A tokenizer in which each word is one token, and the old pieces of each new entry.

        Old ids stay, and new entries follow them in order. A word that is already one token adds nothing.
        """
        added: dict[str, bool] = {}
        old_pieces = []
        caseless = ignores_case(self.spec)
        for given in words:
            word = " ".join(given.split())
            word = word.lower() if caseless else word
            ids = self._ids(word)
            if not ids or word in added or (len(ids) == 1 and ids[0] != self.unk_id):
                continue
            added[word] = not re.search(f"^[{CHINESE}]|[{CHINESE}]$", word)
            if word not in self.vocab:
                old_pieces.append(ids)
        pieces = (*self.spec.pieces, *(word for word in added if word not in self.vocab))
        spec = dataclasses.replace(self.spec, pieces=pieces, added=self.spec.added | added)
        return self.from_spec(spec, self.encoding), old_pieces

"""`manifest.json`: what a built folder holds, and where each block of each shard lies."""

import base64
import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from propeller_data.atomic import write_text
from propeller_data.errors import InputError
from propeller_data.json_file import read_json_object
from propeller_data.versions import refuse_newer

MANIFEST_NAME = "manifest.json"
FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 1 << 30
"""Enough for some 700 billion tokens."""
MAX_BLOCK_BYTES = 64 << 20
BLOCK = np.dtype([("size", "<u4"), ("crc32", "<u4"), ("records", "<u4"), ("tokens", "<u4")])
"""A row of a shard's block table. Blocks lie end to end, so their sizes give their offsets."""

T = TypeVar("T")


@dataclass(frozen=True)
class Counts:
    """The sizes of some text. Empty sentences and documents do not count."""

    documents: int = 0
    sentences: int = 0
    units: int = 0
    tokens: int = 0
    pairable_documents: int = 0
    """The documents with two sentences or more."""
    labelled_documents: int = 0
    """The documents with a given pair label."""
    largest_id: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return Counts(**sums | {"largest_id": max(self.largest_id, other.largest_id)})

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        return sum(parts, cls())


@dataclass(frozen=True, eq=False)
class ShardEntry:
    """What a manifest says of one shard."""

    name: str
    size: int
    """The file's size in bytes."""
    checksum: str
    """The file's SHA-256."""
    blocks: NDArray[np.void]
    """A table of `BLOCK` rows."""
    counts: Counts

    @property
    def documents(self) -> int:
        return self.counts.documents

    @property
    def tokens(self) -> int:
        return self.counts.tokens

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "blocks": base64.b64encode(self.blocks.tobytes()).decode(),
            "counts": vars(self.counts),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ShardEntry":
        """Read a stored entry. Raise `KeyError`, `TypeError` or `ValueError` unless it is consistent."""
        name = _get(stored, "name", str)
        if name in ("", "..") or Path(name).name != name or not name.isprintable():
            raise ValueError(f"{name!r} is not a plain file name")
        blocks = np.frombuffer(base64.b64decode(_get(stored, "blocks", str), validate=True), BLOCK)
        numbers = _get(stored, "counts", dict)
        counts = Counts(*(_get(numbers, count.name, int) for count in dataclasses.fields(Counts)))
        if blocks["tokens"].sum() != counts.tokens or (blocks["size"] > MAX_BLOCK_BYTES).any():
            raise ValueError(f"the blocks of {name} do not add up")
        if not min(counts.tokens, 1) <= counts.documents <= counts.sentences <= counts.units <= counts.tokens:
            raise ValueError(f"the counts of {name} do not add up")
        return cls(name, _get(stored, "size", int), _get(stored, "checksum", str), blocks, counts)


@dataclass(kw_only=True, eq=False)
class Manifest:
    """The shards of a built folder, by split, and the vocabulary that they were built with."""

    train: list[ShardEntry]
    valid: list[ShardEntry]
    token_counts: NDArray[np.int64]
    """How often each id occurs in the train split."""
    vocab_fingerprint: str
    vocab_size: int
    rules: str
    """The tokenizer's rules."""
    build: dict[str, Any] = field(default_factory=dict)
    """The builder's options and statistics, as plain JSON. Training does not read them."""

    def save(self, folder: Path | str) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "vocab_fingerprint": self.vocab_fingerprint,
            "vocab_size": self.vocab_size,
            "rules": self.rules,
            "build": self.build,
            "train": [entry.to_json() for entry in self.train],
            "valid": [entry.to_json() for entry in self.valid],
            "token_counts": np.asarray(self.token_counts, np.int64).tolist(),
        }
        lines = [f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in stored.items()]
        write_text(Path(folder) / MANIFEST_NAME, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def load(cls, folder: Path | str) -> "Manifest":
        """Read a folder's manifest, and refuse one that is missing, damaged or of a newer format."""
        path = Path(folder) / MANIFEST_NAME
        if not path.is_file():
            raise InputError(f"{folder} has no {MANIFEST_NAME}, so it is not a finished ernie-pt build.")
        remedy = "Copy or build the folder again."
        stored = read_json_object(path, MAX_MANIFEST_BYTES, f"It is damaged. {remedy}")
        refuse_newer(path, stored.get("format_version"), FORMAT_VERSION)
        try:
            _get(stored, "format_version", int)
            return cls._from_json(stored)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is damaged ({cause}). {remedy}") from None

    @classmethod
    def _from_json(cls, stored: dict[str, Any]) -> "Manifest":
        train, valid = ([*map(ShardEntry.from_json, _get(stored, key, list))] for key in ("train", "valid"))
        for entry in train + valid:
            if entry.blocks["size"].sum() > entry.size:
                raise ValueError(f"the blocks of {entry.name} do not add up")
        token_counts = np.array(_get(stored, "token_counts", list), np.int64)
        if token_counts.ndim != 1 or (token_counts < 0).any():
            raise ValueError("token_counts is not a list of counts")
        return cls(
            train=train,
            valid=valid,
            token_counts=token_counts,
            vocab_fingerprint=_get(stored, "vocab_fingerprint", str),
            vocab_size=_get(stored, "vocab_size", int),
            rules=_get(stored, "rules", str),
            build=_get(stored, "build", dict),
        )


def _get(stored: dict[str, Any], key: str, kind: type[T]) -> T:
    if not isinstance(stored[key], kind):
        raise TypeError(f"{key} is not of type {kind.__name__}")
    return stored[key]

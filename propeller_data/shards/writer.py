"""Writes shards as a series of gzip members, so that any block can be read by seeking."""

import hashlib
import itertools
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from propeller_data.atomic import atomic_path
from propeller_data.shards.manifest import BLOCK, Counts, ShardEntry
from propeller_data.shards.passage import Passage
from propeller_data.shards.records import Document, Documents, encode_documents

BLOCK_TOKENS = 16_000
_GZIP_LEVEL = 2  # level 1 of zlib-ng has fixed codes, which suit varints badly


@dataclass(frozen=True)
class PackedBlock:
    """A compressed block, ready to be added to a shard."""

    data: bytes
    """One gzip member of whole records."""
    records: int
    counts: Counts


def pack_blocks(documents: Iterable[Document]) -> list[PackedBlock]:
    """Encode and compress documents, in order, as blocks of about `BLOCK_TOKENS` tokens."""
    documents = list(documents)
    ends = np.cumsum([len(document.token_ids) + 1 for document in documents])
    if not documents:
        return []
    shares = np.linspace(0, ends[-1], max(1, round(ends[-1] / BLOCK_TOKENS)) + 1)
    cuts = np.unique(np.searchsorted(ends, shares, "right"))
    return [_pack(Documents.join(documents[start:end])) for start, end in itertools.pairwise(cuts)]


def _pack(documents: Documents) -> PackedBlock:
    records = encode_documents(documents)
    return PackedBlock(_gzip(b"".join(records)), len(records), Passage.of(documents).counts())


def _gzip(data: bytes) -> bytes:
    return gzip_ng.compress(data, _GZIP_LEVEL, mtime=0)


class ShardWriter:
    """A context manager that writes packed blocks. Only on success is the file made and `entry` set."""

    entry: ShardEntry

    def __init__(self, path: Path | str) -> None:
        self._path = Path(path)
        self._table = bytearray()
        self._counts = Counts()
        self._checksum = hashlib.sha256()

    def __enter__(self) -> "ShardWriter":
        with ExitStack() as stack:
            self._file = stack.enter_context(stack.enter_context(atomic_path(self._path)).open("wb"))
            stack.push(self._finish)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._closing.__exit__(*failure)

    def add(self, block: PackedBlock) -> None:
        row = (len(block.data), zlib_ng.crc32(block.data), block.records, block.counts.tokens)
        self._table += np.array(row, BLOCK).tobytes()
        self._counts += block.counts
        self._write(block.data)

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum.update(data)

    def _finish(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            return
        if not self._table:
            self._write(_gzip(b""))  # a file of no bytes would not be gzip
        blocks = np.frombuffer(bytes(self._table), BLOCK)
        checksum = self._checksum.hexdigest()
        self.entry = ShardEntry(self._path.name, self._file.tell(), checksum, blocks, self._counts)

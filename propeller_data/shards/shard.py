"""One shard on disk, read a block at a time."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from propeller_data.errors import InputError
from propeller_data.ragged import offsets_of
from propeller_data.shards.manifest import MAX_BLOCK_BYTES, ShardEntry
from propeller_data.shards.records import Documents, InflateError, decode_records, read_records
from propeller_data.shards.seek_points import read_inflated


@dataclass(frozen=True)
class Shard:
    """A shard's file, with the manifest entry that says where its blocks lie."""

    path: Path
    entry: ShardEntry
    seek_points: Path | None = None
    """The seek index of a scanned shard, whose block table describes the inflated stream, not the file."""

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        return offsets_of(self.entry.blocks["size"])

    @cached_property
    def records_before(self) -> NDArray[np.int64]:
        """The number of records before each block."""
        return offsets_of(self.entry.blocks["records"])

    def read_block(self, number: int) -> Documents:
        """Read and decode a block. Raise `InputError` if it does not match its entry."""
        size, crc32, record_count, tokens = self.entry.blocks[number].item()
        try:
            data = self._stored_bytes(number, size)
            if zlib_ng.crc32(data) != crc32:
                raise ValueError("its checksum is wrong")
            if not self.seek_points:
                data = zlib_ng.decompressobj(wbits=31).decompress(data, MAX_BLOCK_BYTES)
        except (OSError, ValueError, InflateError) as error:
            raise self._damaged(f"block {number + 1} cannot be read ({error})") from None
        before = int(self.records_before[number])
        records = list(read_records(io.BytesIO(data), self.path, before))
        documents = decode_records(records, self.path, before)
        if (len(records), len(documents.token_ids)) != (record_count, tokens) or (
            documents.token_ids.max(initial=0) > self.entry.counts.largest_id
        ):
            raise self._damaged(f"block {number + 1} does not hold what the manifest says")
        return documents

    def check_size(self) -> None:
        if not self.path.is_file():
            raise self._damaged("the shard is in the manifest, but missing")
        size = self.path.stat().st_size
        if size != self.entry.size:
            fault = "empty" if not size else "cut short" if size < self.entry.size else "too long"
            raise self._damaged(f"the shard is {fault}: {size:,} bytes, not {self.entry.size:,}")

    def check_checksum(self) -> None:
        if file_checksum(self.path) != self.entry.checksum:
            raise self._damaged("the shard's checksum is wrong")

    def _stored_bytes(self, number: int, size: int) -> bytes:
        start = int(self._offsets[number])
        if self.seek_points:
            return read_inflated(self.path, self.seek_points, number, start, size)
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(size)

    def _damaged(self, cause: str) -> InputError:
        if self.seek_points:
            remedy = f"It has changed since it was scanned, or else delete {self.seek_points}, and run again."
        else:
            remedy = "Copy or build it again."
        return InputError(f"{self.path}: {cause}. {remedy}")


def file_checksum(path: Path) -> str:
    """Compute a file's SHA-256."""
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            checksum.update(data)
    return checksum.hexdigest()

"""Reads from the middle of a gzip file that was written as one stream.

`indexed_gzip` finds the points at which inflating can resume. Its index takes 32 KB for each and is loaded
whole, so we store every point as an index of its own and load only the one that a read needs.
"""

import io
import struct
import tempfile
from pathlib import Path

import numpy as np
from indexed_gzip import IndexedGzipFile
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from propeller_data.ragged import offsets_of

_LEAST_SPACING = 1 << 17
_POINTS_IN_A_LARGE_FILE = 4096  # for each multiple of its size that it inflates to; bounds a scan's memory
# The layout that `export_index` writes, as zran.h documents it.
_HEADER = struct.Struct("<23sIII")  # magic, version and sizes; spacing; window size; points
_POINT = struct.Struct("<QQBB")  # offset in the file; offset when inflated; bits; has a window


def write_seek_points(shard: Path, starts: NDArray[np.int64], out: Path) -> None:
    """Store what `read_inflated` needs for blocks with these inflated offsets.

    The file is a table with each block's (offset, size) of a compressed index, and then those indexes.
    """
    spacing = max(_LEAST_SPACING, shard.stat().st_size // _POINTS_IN_A_LARGE_FILE)
    with tempfile.TemporaryFile(dir=out.parent) as index, out.open("wb") as file:
        with shard.open("rb") as source, IndexedGzipFile(fileobj=source, spacing=spacing) as gzip:
            gzip.build_full_index()
            with open(index.fileno(), "wb", closefd=False) as write_only:  # it accepts no other mode
                gzip.export_index(fileobj=write_only)
        index.seek(0)
        preamble, spacing, window_size, count = _HEADER.unpack(index.read(_HEADER.size))
        points = list(_POINT.iter_unpack(index.read(count * _POINT.size)))
        window_offsets = index.tell() + window_size * offsets_of([point[3] for point in points])
        header = _HEADER.pack(preamble, spacing, window_size, 2)
        end = _POINT.pack(*points[-1][:3], False)  # a seek is refused beyond an index's last point

        nearest = np.searchsorted([point[1] for point in points], starts, "right") - 1
        table = np.zeros((count, 2), "<u8")
        file.seek(len(starts) * table[0].nbytes)
        for number in np.unique(nearest):
            index.seek(window_offsets[number])
            window = index.read(window_offsets[number + 1] - window_offsets[number])
            packed = zlib_ng.compress(header + _POINT.pack(*points[number]) + end + window, 2)
            table[number] = file.tell(), len(packed)
            file.write(packed)
        file.seek(0)
        file.write(table[nearest].tobytes())


def read_inflated(shard: Path, seek_points: Path, block: int, start: int, size: int) -> bytes:
    """Read a block's `size` bytes from `start` in the inflated stream, by way of its seek point."""
    with seek_points.open("rb") as file:
        file.seek(16 * block)
        offset, packed_size = np.frombuffer(file.read(16), "<u8").tolist()
        file.seek(offset)
        index = zlib_ng.decompress(file.read(min(packed_size, _LEAST_SPACING)))
    options = {"auto_build": False, "skip_crc_check": True, "readbuf_size": 1 << 16, "buffer_size": 1}
    with shard.open("rb") as source, IndexedGzipFile(fileobj=source, **options) as gzip:
        gzip.import_index(fileobj=io.BytesIO(index))
        gzip.seek(start)
        return gzip.read(size)

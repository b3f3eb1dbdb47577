"""A .npy file that grows as its rows arrive, so that they need not all be in memory."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ernie_pt.jobs.common.out_file import is_stream, out_file


class GrowingArray:
    """Rows on their way to a file."""

    mapped: NDArray[Any]
    """All the rows, once the file is complete."""

    def __init__(self, file: IO[bytes], row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._file, self._row_shape, self._dtype, self._count = file, row_shape, np.dtype(dtype), 0
        self.write_header()

    def append(self, rows: NDArray[Any]) -> None:
        self._file.write(np.ascontiguousarray(rows, self._dtype).data)
        self._count += len(rows)

    def write_header(self) -> tuple[int, ...]:
        """Write the header, whose length numpy keeps the same for any number of rows; give the shape."""
        shape = (self._count, *self._row_shape)
        self._file.seek(0)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._file, header)
        return shape


@contextmanager
def growing_array(path: Path, row_shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[GrowingArray]:
    """Yield an array to append rows to. Nothing reaches `path` unless the block succeeds."""
    waits = is_stream(path)  # the header comes first, and has the count of rows
    with out_file(path) as out, TemporaryFile() if waits else nullcontext(out) as file:
        yield (array := GrowingArray(file, row_shape, dtype))
        shape = array.write_header()
        if waits:
            array.mapped = np.memmap(file, dtype, "r", file.tell(), shape)
            file.seek(0)
            shutil.copyfileobj(file, out)
    if not waits:
        array.mapped = np.load(path, mmap_mode="r")

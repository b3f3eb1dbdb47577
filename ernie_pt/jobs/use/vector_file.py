"""A .npy file that grows as its rows arrive, so that they need not all be in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from propeller_data.atomic import atomic_path


@contextmanager
def growing_array(
    path: Path, row_shape: tuple[int, ...], dtype: DTypeLike
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends rows. The file appears only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    with atomic_path(path.resolve()) as scratch, scratch.open("wb") as file:

        def write_header() -> None:
            # numpy pads a header so that its length does not depend on the number of rows.
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (count, *row_shape)}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        def append(rows: np.ndarray) -> None:
            nonlocal count
            file.write(np.ascontiguousarray(rows, dtype).data)
            count += len(rows)

        write_header()
        yield append
        write_header()

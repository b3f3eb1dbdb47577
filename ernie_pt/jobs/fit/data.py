"""A user's data set of (input, label) rows, read into batches."""

import hashlib
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.objectives.any_layer import LabelledBatch
from propeller_data.streams.numbered_rows import RowNumbers

_ROWS_SAMPLED = 256


class DataSet(Protocol):
    """Numbered rows, such as a list or a `paddle.io.Dataset`.

    An input that is a tuple is several arguments.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> Any: ...


@dataclass(frozen=True)
class LabelledRows:
    rows: DataSet
    name: str

    def __post_init__(self) -> None:
        if not (hasattr(self.rows, "__len__") and hasattr(self.rows, "__getitem__")):
            raise InputError(f"The {self.name} needs a length and numbered rows, as a list has.")
        if not len(self.rows):
            raise InputError(f"The {self.name} is empty.")
        self.collate(self._sample())  # most faults show now, rather than after an epoch

    def fingerprint(self) -> str:
        """Digest a sample of the rows. Rows that change at each reading give only their number."""
        first, second = self._digest(), self._digest()
        return f"{len(self.rows)} rows" + (f", {first}" if first == second else "")

    def collate(self, numbers: RowNumbers) -> LabelledBatch:
        rows = [self._arrays(number) for number in numbers.tolist()]
        shapes = [[list(array.shape) for array in row] for row in rows]
        for number, own in zip(numbers, shapes, strict=True):
            if own != shapes[0]:
                raise InputError(
                    f"Row {number} of the {self.name} has shapes {own}, but row {numbers[0]} has "
                    f"{shapes[0]}. Pad the rows to one shape, with -1 as the label of the padding."
                )
        *inputs, labels = map(np.stack, zip(*rows, strict=True))
        # Python's floats are 64 bits wide, and a layer's weights 32.
        inputs = [each.astype(np.float32) if each.dtype == np.float64 else each for each in inputs]
        return LabelledBatch(inputs, labels.astype(np.int64))

    def _arrays(self, number: int) -> list[np.ndarray]:
        """Check a row, and return its inputs and then its label as arrays."""
        row, place = self.rows[number], f"Row {number} of the {self.name}"
        if not isinstance(row, tuple | list) or len(row) != 2:
            raise InputError(f"{place} must be a pair: (input, label).")
        try:
            arrays = [np.asarray(each) for each in (*_arguments(row[0]), row[1])]
        except ValueError:
            raise InputError(f"{place} has lists of unequal lengths. Pad them.") from None
        if any(array.dtype.kind not in "biuf" for array in arrays):
            raise InputError(f"{place} must hold only numbers, or arrays of them.")
        if arrays[-1].dtype.kind == "f":
            raise InputError(f"{place} has a {arrays[-1].dtype} label, but a class is an integer.")
        return arrays

    def _sample(self) -> RowNumbers:
        return np.linspace(0, len(self.rows) - 1, min(len(self.rows), _ROWS_SAMPLED)).astype(np.int64)

    def _digest(self) -> str:
        batch, digest = self.collate(self._sample()), hashlib.sha256()
        for array in (*batch.inputs, batch.labels):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def _arguments(given: Any) -> tuple[Any, ...]:
    return given if isinstance(given, tuple) else (given,)

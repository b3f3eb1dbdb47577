"""Many features in a few flat arrays: a numpy array for each would take more memory than its ids."""

import zlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_pt.tasks.features import Feature

_ARRAYS = ("token_ids", "type_ids", "lengths", "reads", "target", "soft_target", "offsets")


class _Ragged:
    """Arrays of one type that differ in their first dimension, laid end to end."""

    def __init__(self, arrays: Iterable[ArrayLike] = ()) -> None:
        self._bytes, self._ends = bytearray(), array("q", [0])
        self._like: NDArray[Any] = np.zeros(0, np.int64)
        self._values: NDArray[Any] | None = None
        for values in arrays:
            self.append(values)

    def append(self, given: ArrayLike) -> None:
        if len(self._ends) == 1:
            self._like = np.asarray(given)
        values = np.asarray(given, self._like.dtype)
        self._bytes += values.tobytes()
        self._ends.append(self._ends[-1] + len(values))

    def __getitem__(self, index: int) -> NDArray[Any] | None:
        """Give a view of one array, or None if there are no arrays at all."""
        return self.values[self._ends[index] : self._ends[index + 1]] if self else None

    def pieces(self) -> Iterator[memoryview]:
        """Yield the bytes of each array."""
        content, size = memoryview(self._bytes), len(self._bytes) // max(self._ends[-1], 1)
        return (content[start * size : end * size] for start, end in pairwise(self._ends))

    def __bool__(self) -> bool:
        return len(self._ends) > 1

    @property
    def values(self) -> NDArray[Any]:
        """All the arrays, concatenated. No more can be appended once this has been read."""
        if self._values is None:
            self._values = np.frombuffer(self._bytes, self._like.dtype).reshape(-1, *self._like.shape[1:])
        return self._values

    @property
    def offsets(self) -> NDArray[np.int64]:
        return np.array(self._ends, np.int64)


class PackedFeatures:
    """A data set's features, in order. Each one that is read is a view of the flat arrays."""

    def __init__(self, features: Iterable[Feature] = ()) -> None:
        self._arrays = {name: _Ragged() for name in _ARRAYS}
        self._examples, self._are_cut = array("q"), bytearray()
        for feature in features:
            self._examples.append(feature.example)
            self._are_cut.append(feature.is_cut)
            for name, ragged in self._arrays.items():
                if (values := getattr(feature, name)) is not None:
                    ragged.append(values)

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Feature:
        index = range(len(self))[index]
        arrays: dict[str, Any] = {name: ragged[index] for name, ragged in self._arrays.items()}
        arrays["lengths"] = arrays["lengths"].tolist()
        return Feature(example=self._examples[index], is_cut=bool(self._are_cut[index]), **arrays)

    def __iter__(self) -> Iterator[Feature]:
        return map(self.__getitem__, range(len(self)))

    def set_soft_targets(self, targets: Iterable[NDArray[np.float32]]) -> None:
        """Give each feature in turn its soft target."""
        self._arrays["soft_target"] = _Ragged(targets)

    def checksum(self) -> int:
        """Compute the CRC of the ids and targets, feature by feature. Stored runs depend on that order."""
        arrays = (self._arrays[name] for name in ("token_ids", "type_ids", "target", "soft_target"))
        checksum = 0
        for piece in chain.from_iterable(zip(*(each.pieces() for each in arrays if each), strict=True)):
            checksum = zlib.crc32(piece, checksum)
        return checksum

    def token_counts(self) -> NDArray[np.int64]:
        """Count each feature's tokens, over all its rows."""
        return np.diff(self._arrays["token_ids"].offsets)

    def longest_rows(self) -> NDArray[np.int64]:
        """Give the length of each feature's longest row."""
        lengths = self._arrays["lengths"]
        return np.maximum.reduceat(lengths.values, lengths.offsets[:-1])

    def count_cut_examples(self) -> int:
        """Count the examples that were too long for one row."""
        return len(np.unique(np.array(self._examples)[np.frombuffer(self._are_cut, bool)]))

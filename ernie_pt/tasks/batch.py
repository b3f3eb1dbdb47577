"""A batch of one task: rows laid end to end, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.tasks.features import Feature


@dataclass(frozen=True, kw_only=True)
class TaskBatch:
    """The arrays of several features, concatenated."""

    task: str
    token_ids: NDArray[np.int64]
    type_ids: NDArray[np.int64]
    lengths: NDArray[np.int64]
    """The length of each row."""
    reads: NDArray[np.int64]
    """The indices into `token_ids` at which the head gives outputs."""
    read_counts: NDArray[np.int64]
    """How many of `reads` belong to each feature."""
    targets: NDArray[Any] | None
    soft_targets: NDArray[np.float32] | None
    weight: float = 1.0
    """The factor of this batch's loss."""


def spans_of(sizes: NDArray[np.int64]) -> list[slice]:
    """Give the place of each of several parts that lie end to end."""
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes.tolist(), initial=0))]


def make_batch(task: str, features: Sequence[Feature], weight: float = 1.0) -> TaskBatch:
    """Join features of one task into a batch."""

    def joined(name: str, dtype: type | None = None) -> Any:
        arrays = [getattr(feature, name) for feature in features]
        return None if arrays[0] is None else np.concatenate(arrays, dtype=dtype)

    starts = accumulate((len(feature.token_ids) for feature in features[:-1]), initial=0)
    reads = [feature.reads + start for feature, start in zip(features, starts, strict=True)]
    return TaskBatch(
        task=task,
        token_ids=joined("token_ids", np.int64),
        type_ids=joined("type_ids", np.int64),
        lengths=np.array([length for feature in features for length in feature.lengths], np.int64),
        reads=np.concatenate(reads, dtype=np.int64),
        read_counts=np.array(list(map(len, reads)), np.int64),
        targets=joined("target"),
        soft_targets=joined("soft_target"),
        weight=weight,
    )

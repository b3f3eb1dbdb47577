"""The losses of embedding tasks, in which each example's share depends on the whole batch."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.tasks.task import TaskEntry

_SCORES_AT_ONCE = 1 << 24
_LEFT_OUT = np.float32(-1e9)


class Groups(NamedTuple):
    """What the vectors of a batch stand for."""

    sizes: NDArray[np.int64]
    """The rows of each feature: a pair, or a query with its positive and then its hard negatives."""
    targets: NDArray[Any]
    """The score of each pair, or the key of each row."""


def loss_parts(entry: TaskEntry, vectors: Tensor, groups: Groups) -> Iterator[Tensor]:
    """Yield parts that add up to the batch's summed loss, averaged over the widths.

    They share no graph but `vectors`, so a large batch can be differentiated a part at a time.
    """
    widths = sorted({*entry.task.widths, vectors.shape[1]})
    loss = _ordered_pairs if entry.task.label else _in_batch_negatives
    for width in widths:
        for part in loss(vectors, width, groups, entry.contrast.scale):
            yield part / len(widths)


def _in_batch_negatives(vectors: Tensor, width: int, groups: Groups, scale: float) -> Iterator[Tensor]:
    """InfoNCE: each query chooses its positive among all the batch's positives and hard negatives."""
    queries = np.cumsum(groups.sizes) - groups.sizes
    candidates = np.delete(np.arange(len(vectors)), queries)
    answers = queries - np.arange(len(queries))
    texts = np.unique(groups.targets, return_inverse=True)[1]
    step = max(_SCORES_AT_ONCE // len(candidates), 1)
    for own in np.split(np.arange(len(queries)), range(step, len(queries), step)):
        hidden = _never_negatives(texts, queries, own)[:, candidates]
        hidden[np.arange(len(own)), answers[own]] = False
        unit = F.normalize(vectors[:, :width])
        first, second = (paddle.gather(unit, upload(rows)) for rows in (queries[own], candidates))
        logits = scale * paddle.matmul(first, second, transpose_y=True) + upload(hidden * _LEFT_OUT)
        yield reference.cross_entropy(logits, upload(answers[own])).sum()


def _never_negatives(
    texts: NDArray[np.int64], queries: NDArray[np.int64], own: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark, for the `own` queries, the rows that repeat the query or any positive that the batch gives it."""
    marked = np.zeros((len(own), len(texts)), bool)
    mine, twins = np.nonzero(texts[queries[own], None] == texts[queries])
    marked[mine, texts[queries[twins]]] = marked[mine, texts[queries[twins] + 1]] = True
    return marked[:, texts]


def _ordered_pairs(vectors: Tensor, width: int, groups: Groups, scale: float) -> Iterator[Tensor]:
    """CoSENT: a pair with a higher score must have the higher cosine. Only the scores' order matters."""
    scores, pairs = groups.targets, F.normalize(vectors[:, :width]).reshape([len(groups.sizes), 2, -1])
    cosines = scale * (pairs[:, 0] * pairs[:, 1]).sum(axis=1)
    gaps = cosines.unsqueeze(1) - cosines.unsqueeze(0) + upload((scores[:, None] >= scores) * _LEFT_OUT)
    # The loss is one number for the batch, which the loop will divide by the number of pairs.
    yield len(scores) * paddle.logsumexp(paddle.concat([paddle.zeros([1]), gaps.flatten()]))

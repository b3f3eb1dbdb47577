"""The word head's product and its losses as one operator, in plain Paddle."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor
from paddle.distributed.fleet.utils import recompute

from ernie_pt.kernels.reference import layers
from ernie_pt.kernels.reference.distill import soft_cross_entropy

MOST_LOGITS = 2**26
"""How many logits the plain operator holds at a time."""


class WordHead(NamedTuple):
    """The factors of the logits, which are `queries @ table.T + bias`."""

    queries: Tensor
    """[targets, width]"""
    table: Tensor
    """[words, width]"""
    bias: Tensor


class WordLosses(NamedTuple):
    """What the word head gives for each target."""

    hard: Tensor
    """The cross-entropy against the true word."""
    soft: Tensor | None = None
    """The cross-entropy against a teacher, with both at a temperature."""
    best: Tensor | None = None
    """The word with the highest logit."""


def tied_lookup(table: Tensor, ids: Tensor) -> Tensor:
    """Look up rows of a table that gets a dense gradient from the word head in the same pass."""
    return F.embedding(ids, table)


def word_losses(
    head: WordHead,
    labels: Tensor,
    teacher: WordHead | None = None,
    temperature: float = 1.0,
    with_best: bool = False,
    linear: Callable[..., Tensor] = layers.linear,
) -> WordLosses:
    """Score a slice of the targets at a time. The backward pass computes each slice's logits again."""

    def scored(queries: Tensor, table: Tensor, bias: Tensor, rows: slice | None) -> tuple[Tensor, ...]:
        logits = linear(queries, table, bias, transposed=True)
        best, own_labels = [logits.argmax(axis=-1)] if with_best else [], labels[rows] if rows else labels
        if teacher is None:
            return layers.cross_entropy(logits, own_labels), *best
        goal = linear(teacher.queries[rows] if rows else teacher.queries, *teacher[1:], transposed=True)
        return *soft_cross_entropy(logits, goal.detach(), own_labels, temperature).unbind(1), *best

    targets, most = head.queries.shape[0], max(MOST_LOGITS // head.table.shape[0], 1)
    if targets <= most:
        found = scored(*head, None)
    else:
        slices = [slice(start, min(start + most, targets)) for start in range(0, targets, most)]
        queries = head.queries.split([each.stop - each.start for each in slices])
        trains = paddle.is_grad_enabled() and not all(each.stop_gradient for each in head)
        # Only the reentrant kind ends one slice's backward pass before the next begins.
        score = partial(recompute, scored, preserve_rng_state=False) if trains else scored
        parts = [score(part, *head[1:], rows) for part, rows in zip(queries, slices, strict=True)]
        found = tuple(paddle.concat(each) for each in zip(*parts, strict=True))
    return WordLosses(found[0], found[1] if teacher else None, found[-1] if with_best else None)

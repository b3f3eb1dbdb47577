"""The word head's product and its losses, a tile of words at a time.

The softmax runs on from tile to tile. The backward pass writes each tile's rows of the table's gradient
once, and computes again the logits that were not kept.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu.dense import Dense
from ernie_pt.kernels.cpu.jit import word_head as jit
from ernie_pt.kernels.cpu.native import class_ids, matrix, parts_for, run_parts, view
from ernie_pt.kernels.reference.word_head import WordHead, WordLosses

Matrix = NDArray[np.float32]
TILE_WORDS = 2048
KEPT_BYTES = 48 * 2**20
"""How much of the logits is kept for the backward pass."""
_NO_TEACHER = np.empty((0, 0), np.float32)


def tied_lookup(table: Tensor, ids: Tensor) -> Tensor:
    # Paddle adds these rows into the head's gradient, where a dense one would be a second table.
    return F.embedding(ids, table, sparse=True)


def word_losses(
    dense: Dense,
    head: WordHead,
    labels: Tensor,
    teacher: WordHead | None = None,
    temperature: float = 1.0,
    with_best: bool = False,
) -> WordLosses:
    head = WordHead._make(each.contiguous() for each in head)
    own = _Logits(dense, head)
    goal = teacher and _Logits(dense, WordHead._make(each.contiguous() for each in teacher))
    if goal and goal.shape != own.shape:
        raise ValueError(f"expected the teacher's logits in the shape {own.shape}, not {goal.shape}")
    # To keep less than a quarter would save little time, in the steps that are shortest of memory.
    is_worth_keeping = math.prod(own.shape) * (2 if goal else 1) <= KEPT_BYTES
    room = KEPT_BYTES if paddle.is_grad_enabled() and is_worth_keeping else 0
    tiles = _Tiles(own, goal, class_ids(labels, *own.shape), np.float32(1 / temperature), room, with_best)
    hard, soft = _Losses.apply(tiles, *head).unbind(1)
    return WordLosses(hard, soft if goal else None, paddle.to_tensor(tiles.best) if with_best else None)


class _Logits:
    """Computes a head's logits for a range of words."""

    def __init__(self, dense: Dense, head: WordHead) -> None:
        self.dense, (targets, width), words = dense, head.queries.shape, head.table.shape[0]
        self.table, self.bias = view(head.table, words, width), view(head.bias, words)
        self.queries, self.shape = dense.converted(matrix(head.queries)), (targets, words)

    def vectors(self, words: slice) -> NDArray[Any]:
        """Give these rows of the table as an operand."""
        return self.dense.converted(self.table[words], pad=False)

    def tile(self, words: slice, vectors: NDArray[Any] | None = None) -> Matrix:
        vectors = self.vectors(words) if vectors is None else vectors
        return matrix(self.dense.product(self.queries, vectors.T, self.bias[words]))[: self.shape[0]]


@dataclass
class _Tiles:
    """Both passes over the tiles, and what the first leaves for the second."""

    own: _Logits
    goal: _Logits | None
    labels: NDArray[np.int64]
    inverse_temperature: np.float32
    room: int
    with_best: bool
    kept: dict[int, tuple[Matrix, Matrix]] = field(default_factory=dict)

    def _ranges(self) -> list[slice]:
        return [slice(first, first + TILE_WORDS) for first in range(0, self.own.shape[1], TILE_WORDS)]

    def _logits(self, words: slice, vectors: NDArray[Any] | None = None) -> tuple[Matrix, Matrix]:
        return self.own.tile(words, vectors), self.goal.tile(words) if self.goal else _NO_TEACHER

    def forward(self) -> Matrix:
        """Give each target's hard and soft loss."""
        ranges, rows = self._ranges(), np.arange(len(self.labels))
        summaries = np.zeros((len(ranges), len(rows), 4), np.float32)
        true, tops = np.empty(len(rows), np.float32), np.full(len(rows), -np.inf)
        self.best = np.zeros(len(rows), np.int64)
        for words, summary in zip(ranges, summaries, strict=True):
            logits, goal = self._logits(words)
            run_parts(jit.summarise, parts_for(logits), logits, goal, self.inverse_temperature, summary)
            inside = (words.start <= self.labels) & (self.labels < words.stop)
            true[inside] = logits[inside, self.labels[inside] - words.start]
            if self.with_best:
                columns = logits.argmax(axis=1)
                self.best = np.where(logits[rows, columns] > tops, words.start + columns, self.best)
                tops = np.maximum(tops, logits[rows, columns])
            self.room -= logits.nbytes + goal.nbytes
            if self.room >= 0:
                self.kept[words.start] = logits, goal
        with np.errstate(invalid="ignore", over="ignore"):  # the loop skips a step whose loss is not finite
            self.summary = logs = np.logaddexp.reduce(summaries, axis=0)
            shares = np.exp(summaries[..., jit.TEACHER] - logs[:, jit.TEACHER])
            expected = (shares * summaries[..., jit.EXPECTED]).sum(axis=0) * self.inverse_temperature
            return np.stack([logs[:, jit.PLAIN] - true, logs[:, jit.TEMPERED] - expected], axis=1)

    def backward(self, grad: Matrix, trains_table: bool) -> tuple[Tensor, Tensor | None, Tensor]:
        """Give the gradients of the queries, the table and the bias."""
        own, dense, (targets, _) = self.own, self.own.dense, self.own.shape
        queries_grad, bias_grad = np.zeros(own.queries.shape, np.float32), np.empty_like(own.bias)
        table_grad = paddle.empty(own.table.shape, "float32") if trains_table else None
        for words in self._ranges():
            vectors = own.vectors(words)
            is_kept = words.start in self.kept
            logits, goal = self.kept.pop(words.start) if is_kept else self._logits(words, vectors)
            slopes = dense.array(dense.blank(*logits.shape))
            sums = np.zeros((parts_for(logits), len(vectors)), np.float32)
            known = (logits, goal, self.inverse_temperature, self.summary, self.labels - words.start)
            run_parts(jit.backward, len(sums), *known, grad, slopes, sums)
            bias_grad[words] = sums.sum(axis=0)
            queries_grad += matrix(dense.product(slopes, vectors))
            if table_grad is not None:
                dense.multiply(slopes.T, own.queries, matrix(table_grad)[words], None)
        return paddle.to_tensor(queries_grad[:targets]), table_grad, paddle.to_tensor(bias_grad)


class _Losses(PyLayer):
    @staticmethod
    def forward(ctx: Any, tiles: _Tiles, *head: Tensor) -> Tensor:
        ctx.tiles, ctx.wanted = tiles, [not each.stop_gradient for each in head]
        return paddle.to_tensor(tiles.forward())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.tiles.backward(view(grad.contiguous(), len(ctx.tiles.labels), 2), ctx.wanted[1])
        return tuple(each if wanted else None for each, wanted in zip(gradients, ctx.wanted, strict=True))

"""Fine-tuning with embedding tasks, whose negatives come from the whole step however it is split.

The step's vectors are computed first, and the loss is differentiated with respect to them. Each micro-batch
then carries its part of that gradient into the weights (gradient caching, Gao et al. 2021).
"""

from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import flops
from ernie_pt.objectives.supervised.contrastive import Groups, loss_parts
from ernie_pt.objectives.supervised.objective import TaskObjective
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.train.objective import Preview
from propeller_data.batch import Batch


class _Seen(NamedTuple):
    """What every rank learns of one micro-batch."""

    task: str
    vectors: np.ndarray
    groups: Groups


class _Cached(NamedTuple):
    """A micro-batch's share of the step's loss, and the gradient of that whole loss at its vectors."""

    loss: Tensor
    gradient: Tensor
    vectors: Tensor | None
    """Its vectors with their graph, if that was kept."""


class EmbeddingObjective(TaskObjective):
    """The losses of a run in which some tasks give vectors."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._cached: dict[int, _Cached] = {}

    def counts(self, batch: TaskBatch | Batch) -> dict[str, float]:
        if not (own := self._own(batch)):
            return super().counts(batch)
        count = len(own.read_counts)
        return {"tokens": len(own.token_ids), "labels": count, f"labels of {own.task}": count}

    def flops(self, batch: TaskBatch | Batch) -> float:
        """Count the operations without the extra forward pass."""
        if not (own := self._own(batch)) or self.model.pooling(own.task) == "cls":
            return super().flops(batch)
        return flops.TRAINING * flops.encoder_flops(
            self.model.encoder.config, own.lengths, len(own.token_ids)
        )

    def preview(self, step: Preview) -> None:
        self._cached.clear()
        batches = [own for batch in step.batches if (own := self._own(batch))]
        if step.ranks == 1 and len(batches) < 2:
            return  # `forward` sees the whole step
        # The first micro-batch goes last and keeps its graph, so it needs no second pass.
        vectors: dict[int, Tensor] = {}
        for index in reversed(range(len(batches))):
            step.begin_pass(index)
            with paddle.set_grad_enabled(index == 0):
                vectors[index] = self._vectors(batches[index])
        mine = [_Seen(each.task, vectors[n].numpy(), _groups(each)) for n, each in enumerate(batches)]
        by_rank = step.gather(mine)  # a rank with no batch cannot tell the step's task, so all always meet
        if not batches:
            return
        mean_loss, gradient = self._differentiate([seen for rank in by_rank for seen in rank])
        start = sum(len(seen.vectors) for rank in by_rank[: step.rank] for seen in rank)
        for index, batch in enumerate(batches):
            own_gradient = gradient[start : (start := start + len(batch.lengths))]
            kept = None if index else vectors[index]
            self._cached[id(batch)] = _Cached(mean_loss * len(batch.read_counts), own_gradient, kept)

    def forward(self, batch: TaskBatch | Batch) -> dict[str, Tensor]:
        if not (own := self._own(batch)):
            return super().forward(batch)
        cached = self._cached.pop(id(own), None)
        vectors = cached.vectors if cached and cached.vectors is not None else self._vectors(own)
        with paddle.amp.auto_cast(enable=False):  # the scale magnifies a cosine's rounding
            if cached:
                carrier = (vectors * cached.gradient).sum()
                loss = cached.loss + (carrier - carrier.detach())
            else:
                loss = paddle.add_n(list(loss_parts(self._entries[own.task], vectors, _groups(own))))
        reported = {f"train_{own.task.lower()}_loss": loss.detach()} if len(self._entries) > 1 else {}
        return {"task_loss": loss * own.weight} | reported

    def _own(self, batch: TaskBatch | Batch) -> TaskBatch | None:
        """Give the batch if it is of an embedding task."""
        return (
            batch if isinstance(batch, TaskBatch) and gives_vectors(self._entries[batch.task].task) else None
        )

    def _vectors(self, batch: TaskBatch) -> Tensor:
        rows = Sequences(batch.lengths)
        return self.model(
            batch.task, self.model.embed(batch.token_ids, batch.type_ids, rows), rows, batch.reads
        )

    def _differentiate(self, step: list[_Seen]) -> tuple[Tensor, Tensor]:
        """Compute a step's mean loss, and the gradient of its summed loss at every vector."""
        vectors = upload(np.concatenate([seen.vectors for seen in step]))
        vectors.stop_gradient = False
        groups = Groups(*map(np.concatenate, zip(*(seen.groups for seen in step), strict=True)))
        total = paddle.zeros([])
        with paddle.amp.auto_cast(enable=False):
            for part in loss_parts(self._entries[step[0].task], vectors, groups):
                part.backward()
                total += part.detach()
        return total / len(groups.sizes), vectors.grad.detach()


def _groups(batch: TaskBatch) -> Groups:
    return Groups(batch.read_counts, np.asarray(batch.targets))

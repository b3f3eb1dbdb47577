"""A student learns one task from its teacher's outputs and states, with no labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import flops
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.objectives.distill.layers import width_projections
from ernie_pt.objectives.supervised.losses import LOSSES
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import gives_vectors, type_of
from ernie_pt.train.objective import Objective, Term

Arrays = list[NDArray[np.floating]]


@dataclass(frozen=True)
class PairedBatch:
    """The same examples under each model's tokenizer."""

    student: TaskBatch
    teacher: TaskBatch


class TaskTeacher:
    """A frozen model that remembers what it gave for each batch, as far as `room` bytes go.

    It is no Paddle layer, so checkpoints never reach it. What it gives never depends on the cache.
    """

    def __init__(self, network: MultiTaskModel, layers: Sequence[int]) -> None:
        self.network, self.layers, self.room = network, layers, 0
        self._cache: dict[bytes, Arrays] = {}
        network.eval()
        for parameter in network.parameters():
            parameter.trainable = False

    def remembers(self, batch: TaskBatch) -> bool:
        return _key(batch) in self._cache

    def teach(self, batch: TaskBatch) -> Arrays:
        """Give the outputs, and then the states of `layers`, normalised and in half precision."""
        if (key := _key(batch)) in self._cache:
            return self._cache[key]
        with paddle.no_grad():
            outputs, states = run_task(self.network, batch, self.layers)
            normal = [nn.functional.layer_norm(each.astype("float32"), each.shape[-1]) for each in states]
        arrays = [outputs.numpy(), *(each.numpy().astype(np.float16) for each in normal)]
        if (size := sum(each.nbytes for each in arrays)) <= self.room:
            self._cache[key], self.room = arrays, self.room - size
        return arrays

    def forget(self) -> None:
        self._cache.clear()


def run_task(network: MultiTaskModel, batch: TaskBatch, layers: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
    """Compute the outputs and the states of `layers`. The last layer's are only what the head reads."""
    rows = Sequences(batch.lengths)
    embedded = network.embed(batch.token_ids, batch.type_ids, rows)
    return network.with_states(batch.task, embedded, rows, batch.reads, layers)


def _key(batch: TaskBatch) -> bytes:
    arrays = (batch.lengths, batch.token_ids, batch.type_ids, batch.reads)
    return hashlib.blake2b(b"/".join(each.tobytes() for each in arrays), digest_size=16).digest()


class TaskDistillObjective(Objective):
    """`soft_loss` compares the outputs, and `state_loss` the normalised states, as a mean over the layers."""

    def __init__(
        self,
        student: MultiTaskModel,
        teacher: TaskTeacher,
        task: Task,
        *,
        temperature: float,
        state_weight: float,
        seed: int,
        basis: NDArray[np.float32] | None = None,
    ) -> None:
        """`basis` maps the teacher's vectors to the width of the student's, if those differ."""
        super().__init__()
        self.student, self._teacher, self._task, self._basis = student, teacher, task, basis
        self._temperature, self._state_weight = temperature, state_weight
        width, teacher_width = (each.encoder.config.hidden_size for each in (student, teacher.network))
        self.projections = width_projections(width, teacher_width, len(teacher.layers), seed)

    def terms(self, step: int) -> dict[str, Term]:
        share = self._state_weight / max(len(self._teacher.layers), 1)
        terms = {"soft_loss": Term("outputs", 1.0), "last_state_loss": Term("reads", share)}
        return terms | {"state_loss": Term("states", share * (len(self._teacher.layers) - 1))}

    def counts(self, batch: PairedBatch) -> dict[str, float]:
        own, layers = batch.student, len(self._teacher.layers)
        is_by_row = gives_vectors(self._task)
        return {
            "tokens": len(own.token_ids),
            "outputs": len(own.lengths)
            if is_by_row
            else LOSSES[type_of(self._task).loss](own).count_labels(),
            "reads": len(own.reads) if layers else 0,
            "states": len(own.token_ids) * max(layers - 1, 0),
        }

    def flops(self, batch: PairedBatch) -> float:
        own = flops.TRAINING * flops.encoder_flops(self.student.encoder.config, batch.student.lengths)
        if self._teacher.remembers(batch.teacher):
            return own
        return own + flops.encoder_flops(self._teacher.network.encoder.config, batch.teacher.lengths)

    def forward(self, batch: PairedBatch) -> dict[str, Tensor]:
        wanted, *goals = self._teacher.teach(batch.teacher)
        outputs, states = run_task(self.student, batch.student, range(len(goals)))
        if len(self.projections):
            pairs = zip(states, self.projections, strict=True)
            states = [ACTIVE.linear(each, layer.weight, layer.bias) for each, layer in pairs]
        gaps = [
            ACTIVE.feature_gaps(own, upload(goal.astype(np.float32))).sum(axis=0)[0]
            for own, goal in zip(states, goals, strict=True)
        ]
        sums = {"soft_loss": self._soft_loss(batch.student, outputs, wanted)}
        sums |= {"last_state_loss": gaps[-1]} if gaps else {}
        return sums | ({"state_loss": paddle.add_n(gaps[:-1])} if gaps[:-1] else {})

    def _soft_loss(self, batch: TaskBatch, outputs: Tensor, wanted: NDArray[np.floating]) -> Tensor:
        if gives_vectors(self._task):
            goal = upload(wanted if self._basis is None else wanted @ self._basis)
            return ((outputs - goal).square().sum(axis=-1) / goal.square().sum(axis=-1).clip(min=1e-12)).sum()
        kind = type_of(self._task)
        loss = LOSSES[kind.loss](batch)
        own, goal = (loss.arrange(each / self._temperature) for each in (outputs, upload(wanted)))
        return loss.distance(kind.kd_loss, own, goal) * self._temperature**2

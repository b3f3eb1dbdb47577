"""The losses that task types train with, by the name that a type asks for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, Sequences
from ernie_pt.objectives.supervised.divergences import divergence
from ernie_pt.tasks.batch import TaskBatch

_LEAST_CHANCE = 1e-12


class Loss(ABC):
    """A loss on one batch. Each value is a sum, which the loop divides by the count over the whole step."""

    search_divergence = "nskl"
    """The divergence that SMART's search climbs."""

    def __init__(self, batch: TaskBatch, class_weights: Iterable[float] = ()) -> None:
        self.batch, self.class_weights = batch, np.fromiter(class_weights, np.float32)

    def count_labels(self) -> int:
        """Count the labels that `of_labels` sums over."""
        return len(self.batch.read_counts)

    def arrange(self, outputs: Tensor) -> Tensor:
        """Turn the head's [reads, outputs] into logits with one row for each choice that is made."""
        return outputs

    @abstractmethod
    def of_labels(self, logits: Tensor) -> Tensor:
        """Sum the loss against the batch's targets."""

    def of_soft_labels(self, name: str, logits: Tensor, soft_targets: Tensor) -> Tensor:
        """Sum the divergence `name` from a teacher's probabilities, which are [reads, outputs]."""
        teacher = self.arrange(soft_targets.clip(min=_LEAST_CHANCE).log())
        if name == "mse":
            return self.distance(name, F.softmax(logits), F.softmax(teacher))
        return self.distance(name, logits, teacher)

    def distance(self, name: str, first: Tensor, second: Tensor) -> Tensor:
        """Sum the divergence `name` between two sets of logits."""
        return divergence(name, first, second, upload(np.array([first.shape[1]], np.float32)))


class CrossEntropy(Loss):
    """Cross-entropy over the head's outputs, with a class for each feature."""

    def of_labels(self, logits: Tensor) -> Tensor:
        losses = reference.cross_entropy(logits, upload(self.batch.targets))
        if self.class_weights.size:
            losses = losses.flatten() * upload(self.class_weights[self.batch.targets])
        return losses.sum()


class BinaryCrossEntropy(Loss):
    """The mean over a row's labels of the cross-entropy of having each. A class weight is that of a 1."""

    def arrange(self, outputs: Tensor) -> Tensor:
        return paddle.stack([paddle.zeros_like(outputs), outputs], axis=-1).reshape([-1, 2])

    def of_labels(self, logits: Tensor) -> Tensor:
        targets = np.asarray(self.batch.targets, np.int64)
        losses = reference.cross_entropy(logits, upload(targets)).flatten()
        if self.class_weights.size:
            weights = np.tile(self.class_weights, self.count_labels())
            losses = losses * upload(np.where(targets, weights, np.float32(1)))
        return losses.mean() * self.count_labels()

    def of_soft_labels(self, name: str, logits: Tensor, soft_targets: Tensor) -> Tensor:
        teacher = paddle.stack([1 - soft_targets, soft_targets], axis=-1).reshape([-1, 2])
        if name == "mse":
            return self.distance(name, F.softmax(logits), teacher)
        return self.distance(name, logits, teacher.clip(min=_LEAST_CHANCE).log())

    def distance(self, name: str, first: Tensor, second: Tensor) -> Tensor:
        return super().distance(name, first, second) * (self.count_labels() / len(first))


class TokenCrossEntropy(CrossEntropy):
    """Cross-entropy over the head's outputs, with a class for each read."""

    def count_labels(self) -> int:
        return len(self.batch.reads)


class SquaredError(Loss):
    """The squared difference between the head's outputs and the targets."""

    search_divergence = "mse"

    def of_labels(self, logits: Tensor) -> Tensor:
        return (logits.flatten() - upload(self.batch.targets)).square().sum()

    def of_soft_labels(self, name: str, logits: Tensor, soft_targets: Tensor) -> Tensor:
        return self.distance(name, logits, soft_targets)


class _AmongReads(Loss):
    """The base of the losses in which each output chooses one of a feature's reads."""

    def arrange(self, outputs: Tensor) -> Tensor:
        return self._by_feature(outputs, HIDDEN_KEY_BIAS)

    @cached_property
    def _groups(self) -> Sequences:
        return Sequences(self.batch.read_counts)

    def _by_feature(self, values: Tensor, padding: float) -> Tensor:
        """Reshape [reads, outputs] to [features x outputs, most reads of a feature]."""
        is_real = upload(self._groups.is_real[:, :, None].astype(np.float32))
        padded = self._groups.pad(values) * is_real + padding * (1 - is_real)
        return padded.transpose([0, 2, 1]).reshape([-1, self._groups.longest])


class CandidateCrossEntropy(_AmongReads):
    """Cross-entropy over a query's candidates, against each one's share of the target."""

    def of_labels(self, logits: Tensor) -> Tensor:
        shares = self._by_feature(upload(self.batch.targets).unsqueeze(1), 0.0)
        return -(shares * F.log_softmax(logits)).sum()

    def distance(self, name: str, first: Tensor, second: Tensor) -> Tensor:
        return divergence(name, first, second, upload(np.array(self.batch.read_counts, np.float32)))


class SpanCrossEntropy(_AmongReads):
    """The mean of the cross-entropies of an answer's start and of its end, over a window's tokens."""

    def of_labels(self, logits: Tensor) -> Tensor:
        return reference.cross_entropy(logits, upload(self.batch.targets)).sum() / 2


LOSSES: dict[str, type[Loss]] = {
    "ce": CrossEntropy,
    "mse": SquaredError,
    "rankce": CandidateCrossEntropy,
    "seqce": TokenCrossEntropy,
    "spance": SpanCrossEntropy,
    "bce": BinaryCrossEntropy,
}
"""The names are MT-DNN's, as a task file's `loss` gives them."""

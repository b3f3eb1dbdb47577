"""Cross-entropy for any layer that maps inputs to logits."""

from dataclasses import dataclass

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.errors import InputError
from ernie_pt.kernels.device import upload
from ernie_pt.train.objective import Objective, Term


@dataclass(frozen=True)
class LabelledBatch:
    inputs: list[np.ndarray]
    """The layer's arguments, each [rows, ...]."""
    labels: NDArray[np.int64]
    """[rows, ...]; one below 0 counts for nothing."""


class LabelObjective(Objective):
    """The mean loss and accuracy over the labels that count. Those labels are the run's tokens."""

    def __init__(self, network: nn.Layer) -> None:
        super().__init__()
        self.network = network

    def terms(self, step: int) -> dict[str, Term]:
        return {"loss": Term("tokens", 1.0), "accuracy": Term("tokens")}

    def counts(self, batch: LabelledBatch) -> dict[str, float]:
        return {"tokens": int((batch.labels >= 0).sum())}

    def forward(self, batch: LabelledBatch) -> dict[str, Tensor]:
        counted = np.flatnonzero(batch.labels >= 0)
        if not len(counted):
            return {}
        logits = self.network(*map(upload, batch.inputs))
        _check(logits, batch.labels)
        logits = paddle.gather(logits.reshape([-1, logits.shape[-1]]), upload(counted))
        labels = upload(batch.labels.ravel()[counted])
        return {
            "loss": F.cross_entropy(logits.astype("float32"), labels, reduction="sum"),
            "accuracy": (logits.detach().argmax(axis=-1) == labels).astype("float32").sum(),
        }


def _check(logits: object, labels: NDArray[np.int64]) -> None:
    if not isinstance(logits, Tensor):
        raise InputError(f"The network returned a {type(logits).__name__}, but must return its logits alone.")
    shape = tuple(logits.shape)
    # Paddle's own data sets give a class as an array of one number.
    if labels.shape not in (shape[:-1], (*shape[:-1], 1)):
        raise InputError(
            f"The logits have shape {list(shape)} and the labels {list(labels.shape)}. "
            "The logits need the labels' shape, and then an axis of classes."
        )
    if labels.max() >= shape[-1]:
        raise InputError(f"A label is {labels.max()}, but the network has {shape[-1]} classes, from 0.")

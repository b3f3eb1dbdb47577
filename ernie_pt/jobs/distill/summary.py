"""The teacher and the student side by side, at the end of a run."""

import time
from dataclasses import dataclass

from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.objectives.distill.teacher import run_layers
from ernie_pt.train.loop import Result
from propeller_data.batch import Batch

_LEAST_SECONDS, _LEAST_PASSES = 0.3, 2


@dataclass(frozen=True)
class ModelCost:
    parameters: int
    tokens_per_s: float
    """Of the encoder's forward pass, in one process."""


@dataclass(frozen=True)
class DistillResult(Result):
    teacher: ModelCost | None = None
    student: ModelCost | None = None
    """Both are measured by the first process, once the run has finished."""

    def table(self) -> str:
        lines = [f"{'':8}{'parameters':>13}{'tokens/s':>11}{'MLM loss':>10}{'accuracy':>10}{'agreement':>11}"]
        for name, cost, prefix in (
            ("teacher", self.teacher, "eval_teacher"),
            ("student", self.student, "eval"),
        ):
            if cost:
                cells = (("mlm_loss", ".3f", 10), ("mlm_accuracy", ".1%", 10), ("agreement", ".1%", 11))
                scores = [self._score(f"{prefix}_{key}", form).rjust(width) for key, form, width in cells]
                lines.append(f"{name:8}{cost.parameters:13,}{cost.tokens_per_s:11,.0f}{''.join(scores)}")
        return "\n".join(lines)

    def _score(self, metric: str, form: str) -> str:
        return format(self.metrics[metric], form) if metric in self.metrics else "-"


def tokens_per_second(model: ErnieModel, batch: Batch) -> float:
    """Time the encoder's forward pass. The fastest of a few counts, since the first also allocates."""
    model.eval()
    seconds: list[float] = []
    while len(seconds) < _LEAST_PASSES or sum(seconds) < _LEAST_SECONDS:
        began = time.perf_counter()
        (last,) = run_layers(model, batch, Sequences(batch.lengths), [model.config.num_hidden_layers - 1])
        last.states[0].numpy()  # waits for a GPU
        seconds.append(time.perf_counter() - began)
    return len(batch.token_ids) / min(seconds)

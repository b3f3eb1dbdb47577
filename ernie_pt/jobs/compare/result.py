"""What a comparison found. Its fields are also the keys of `--json`."""

from dataclasses import dataclass
from typing import Literal

Collapse = Literal["not finite", "one constant prediction", "no better than the majority"]
Verdict = Literal["better", "worse", "within noise", "cannot tell"]


@dataclass(frozen=True)
class TaskSummary:
    """A task, as every model was trained and scored on it."""

    metric: str
    majority: float | None
    """The score of a model that ignores the text, if the task's type has one."""
    rates: list[float]
    epochs: float | None


@dataclass(frozen=True)
class RunScore:
    """One fine-tuning of one model on one task."""

    lr: float
    seed: int
    score: float | None
    """None if the run was not finite."""
    collapse: Collapse | None
    folder: str | None
    """The tuned model, if it was kept."""


@dataclass(frozen=True)
class Difference:
    """A mean, less that of the first model."""

    points: float
    noise: float | None
    """The largest difference that chance would explain. None with one seed."""
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A score for each seed, and what follows from them."""

    by_seed: list[float]
    mean: float
    spread: float | None
    """The sample standard deviation. None with one seed."""
    difference: Difference | None
    """None for the first model."""


@dataclass(frozen=True, kw_only=True)
class TaskScores(Scores):
    """A model's scores on a task at its best rate."""

    lr: float
    runs: list[RunScore]
    """Those of every rate."""


@dataclass(frozen=True)
class ModelScores:
    name: str
    is_random: bool
    tasks: dict[str, TaskScores]
    overall: Scores
    """Each seed's mean over the tasks."""


@dataclass(frozen=True)
class Comparison:
    seeds: list[int]
    max_seqlen: int
    tasks: dict[str, TaskSummary]
    majority: float | None
    """The mean of the tasks' majority scores, if each has one."""
    models: list[ModelScores]

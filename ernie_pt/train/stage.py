"""A run, as data: all that a job hands to the loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paddle import Tensor, nn

from ernie_pt.runs.identity import Identity
from ernie_pt.runs.options import LoopOptions
from ernie_pt.train.logs.screen import Display, Screen
from ernie_pt.train.objective import Objective
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import Schedule
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.protocol import Share, Stream


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    metrics: list[str]
    """The names that `measure` can give, so that a wrong --best_metric is refused before training."""
    measure: Callable[[Ranks], dict[str, float]]
    """Called on every rank, in eval mode and without gradients. Gives the same `eval_*` values on each."""
    rows: float = 0
    """About how many it scores, if a time budget must plan for them."""


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    steps: int
    objective: Objective
    stream: Stream
    parameters: dict[str, Tensor]
    """The trained ones, by their path in `Run.network`. The others stay bit-identical."""
    optimizer: OptimizerSettings
    schedule: Schedule
    evaluation: Evaluation | None = None
    uses_every_parameter: bool = False
    """Every rank has a micro-batch in every step, and each gives every trained parameter a gradient.

    In a run of one such stage, gradients are reduced while the backward pass is still running.
    """


@dataclass(frozen=True, kw_only=True)
class Run:
    """What each job's `plan_run` makes of its options. A job that needs more after training extends it."""

    job: str
    options: LoopOptions
    """With the defaults that the job has chosen filled in."""
    stages: list[Stage]
    share: Share
    network: nn.Layer
    """Everything whose weights a checkpoint holds."""
    frozen_networks: Sequence[nn.Layer] = ()
    """Those that run outside every stage's objective, such as a teacher."""
    identity: Identity
    evaluates_first: bool = False
    """Also evaluate before the first step, as step 0. That is never the best model."""
    publish: Callable[[Path], None]
    """Writes the model for its users into a folder, each file atomically."""
    inputs: Sequence[Path] | None = None
    """The data that it reads, which --overwrite leaves in place. None if the job cannot know."""
    records: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """More JSON files to write beside run.json, by name."""
    screen: Callable[[int, int], Display] = Screen
    """From the steps done and the last step. Made on the leader, once metrics.jsonl ends at that step."""

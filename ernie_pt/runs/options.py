"""The options that every training job has."""

import copy
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypeVar

from ernie_pt.errors import InputError, require_choices, require_range

Options = TypeVar("Options")
PrecisionName = Literal["auto", "fp32", "tf32", "bf16", "fp16"]

BATCH_OPTIONS = ("bsz", "global_bsz", "accum_steps")
FREE_ON_RESUME = frozenset(
    {"save_dir", "use_amp", "precision", "fused_ops", "threads", "shard_optimizer", *BATCH_OPTIONS}
    | {"log_steps", "eval_steps", "save_steps", "save_minutes", "keep_checkpoints", "max_time"}
    | {"tensorboard", "wandb", "dry_run", "dry_run_steps", "watchdog_minutes", "patience", "overwrite"}
)
"""Options that change how a run is carried out, and not what it computes beyond rounding."""


@dataclass(kw_only=True)
class LoopOptions:
    save_dir: Path
    """Folder for the model, metrics.jsonl and checkpoints. The same command resumes from it."""
    overwrite: bool = False
    """Start at step 0, and remove what an earlier run wrote in --save_dir. Leave it out to resume."""
    seed: int = 0
    """Seeds the starting weights, the data order, the masks and dropout."""
    bsz: int = 50
    """Examples in one forward pass of one process."""
    accum_steps: int = 1
    """Forward passes in one update."""
    global_bsz: int | None = None
    """Examples in one update over all processes, in as many passes as --bsz needs.
    Default: bsz x accum_steps x processes."""
    precision: PrecisionName | None = None
    """Number format of the matmuls; auto is the device's fastest safe one. Default: auto, but on a CPU fp32
    for every job except a new model's pretraining. A resumed run keeps its own."""
    use_amp: bool = False
    """Upstream's name for --precision fp16."""
    fused_ops: bool = True
    """Use the device's fused operators, after checking each against the plain one."""
    threads: int | None = None
    """CPU threads of each process. Default: its share of the cores."""
    shard_optimizer: bool = False
    """Save memory by dealing the optimizer's moments out among the processes."""
    log_steps: int = 10
    """Steps between lines of metrics.jsonl; a line has the means since the one before."""
    eval_steps: int = 1000
    """Steps between held-out evaluations; 0 for only at the end."""
    save_steps: int = 1000
    """Steps between checkpoints; 0 for none by step count."""
    save_minutes: float = 30
    """Also save when the last checkpoint is this old; 0 for none by time."""
    keep_checkpoints: int = 2
    """How many of the newest checkpoints to keep."""
    max_time: float | None = None
    """Save and stop after this many minutes. The same command carries on."""
    watchdog_minutes: float = 15
    """With several processes, end them all when they have not met for this long; 0 for no limit. A slow
    save or evaluation does not count."""
    best_metric: str | None = None
    """Keep the model with the best value of this metric, such as eval_mlm_loss, in SAVE_DIR/best."""
    best_threshold: float | None = None
    """Keep a best model only if it beats this value."""
    patience: int | None = None
    """Stop early, once this many evaluations in a row have not beaten the best value of --best_metric."""
    tensorboard: bool = False
    """Also write TensorBoard event files, in SAVE_DIR/tensorboard."""
    wandb: str | None = None
    """Also log to this Weights & Biases project, as PROJECT or ENTITY/PROJECT."""
    dry_run: bool = False
    """Take a few real steps in a temporary folder, print the run's size, memory and time, and stop."""
    dry_run_steps: int = 30
    """Steps of each stage in a dry run."""

    def __post_init__(self) -> None:
        self.save_dir = Path(self.save_dir)
        require_choices(self)
        require_range(
            self, *BATCH_OPTIONS, "threads", "log_steps", "keep_checkpoints", "dry_run_steps", low=1
        )
        require_range(self, "seed", "eval_steps", "save_steps", "save_minutes", "max_time", low=0)
        require_range(self, "watchdog_minutes", low=0)
        require_range(self, "patience", low=1)
        if self.use_amp and self.precision in ("fp32", "tf32"):
            raise InputError(f"--use_amp contradicts --precision {self.precision}; leave one out.")
        if self.best_threshold is not None and self.best_metric is None:
            raise InputError("--best_threshold needs --best_metric.")
        if self.wandb is not None and not re.fullmatch(r"([^/\\#?%:]+/)?[^/\\#?%:]+", self.wandb):
            raise InputError(
                f"--wandb is {self.wandb!r}, but must be PROJECT or ENTITY/PROJECT, without \\#?%:"
            )
        if self.wandb and not find_spec("wandb"):
            raise InputError(
                "--wandb needs its client: install the [wandb] extra, as in pip install '.[wandb]'."
            )


@dataclass(kw_only=True)
class OptimizerOptions:
    lr: float | None = None
    """Peak learning rate. Default: 1e-4 for a loaded model; a new one's depends on its shape and batch."""
    warmup_steps: int | None = None
    """Steps in which the rate rises to its peak. Default for a new model: a twentieth of the run, up to
    10,000. For a loaded one: 10,000, as upstream, or a tenth of a run that is shorter than that."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the rate falls after the warm-up."""
    min_lr_ratio: float = 0.0
    """After the warm-up, the rate stays at or above this share of its peak."""
    decay_tokens: int | None = None
    """Count the schedule in tokens instead of steps, and end its fall at this many."""
    warmup_tokens: int = 0
    """The warm-up of a schedule that is counted in tokens."""
    wd: float = 0.01
    """Weight decay. Biases and norms have none."""
    betas: tuple[float, float] = (0.9, 0.999)
    """Decay rates of the optimizer's two moments."""
    clip_norm: float = 1.0
    """The largest global gradient norm; 0 for no clipping."""
    clip_tensor_norm: float = 0.0
    """The largest norm of each tensor's own gradient, after --clip_norm; 0 for no such clipping."""

    def __post_init__(self) -> None:
        require_range(
            self, "lr", "warmup_steps", "warmup_tokens", "wd", "clip_norm", "clip_tensor_norm", low=0
        )
        require_range(self, "min_lr_ratio", low=0, high=1)
        require_range(self, "decay_tokens", low=1)
        if not all(0 <= beta < 1 for beta in self.betas):
            raise InputError(f"--betas are {self.betas}, but each must be from 0 to below 1.")
        if self.warmup_tokens and self.decay_tokens is None:
            raise InputError("--warmup_tokens needs --decay_tokens.")
        if self.decay_tokens and self.warmup_steps:
            raise InputError(
                "--decay_tokens counts the schedule in tokens: use --warmup_tokens, not --warmup_steps."
            )


def with_defaults(options: Options, **defaults: Any) -> Options:
    """Copy `options`, with each of `defaults` in place of a field that was left unset."""
    # Not `replace`, whose checks are for what a user gives: --epochs fills in --max_steps, for one.
    filled = copy.copy(options)
    vars(filled).update({name: value for name, value in defaults.items() if getattr(options, name) is None})
    return filled


def wanted_precision(options: LoopOptions) -> str | None:
    """Name the format that the options ask for, if any."""
    return options.precision or ("fp16" if options.use_amp else None)

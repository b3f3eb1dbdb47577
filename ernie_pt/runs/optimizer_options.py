"""The options of the optimizer and its schedule. No Paddle, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Literal

from ernie_pt.errors import InputError, require_range


@dataclass(kw_only=True)
class OptimizerOptions:
    lr: float | None = None
    """Peak learning rate. Default: 1e-4 for a loaded model; a new one's depends on its width and depth."""
    warmup_steps: int | None = None
    """Steps in which the rate rises to its peak. Default: 10,000 for a loaded model, as upstream;
    for a new one a twentieth of the run, up to that."""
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

    def __post_init__(self) -> None:
        require_range(self, "lr", "warmup_steps", "warmup_tokens", "wd", "clip_norm", low=0)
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

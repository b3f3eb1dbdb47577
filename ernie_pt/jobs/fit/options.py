"""The options of training a user's own layer."""

from dataclasses import dataclass, field
from typing import Literal

from ernie_pt.errors import InputError, require_range
from ernie_pt.runs.options import LoopOptions, OptimizerOptions


@dataclass(kw_only=True)
class FitOptions(LoopOptions, OptimizerOptions):
    """The options of `fit`. The defaults are plain Adam at a constant rate."""

    epochs: int = 10
    """Passes over the training set. Raise it to train a finished run further."""
    bsz: int = 64
    """Rows in one forward pass of one process."""
    lr: float | None = 1e-3
    """Peak learning rate."""
    warmup_steps: int | None = 0
    """Steps in which the rate rises to its peak."""
    schedule: Literal["linear", "cosine", "constant"] = "constant"
    """How the rate falls after the warm-up."""
    wd: float = 0.0
    """Weight decay. Biases and norms have none."""
    clip_norm: float = 0.0
    """The largest global gradient norm; 0 for no clipping."""
    # Not options here: each step is logged, and each epoch is tested and saved.
    log_steps: int = field(default=1, init=False)
    eval_steps: int = field(default=0, init=False)
    save_steps: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        OptimizerOptions.__post_init__(self)
        LoopOptions.__post_init__(self)
        require_range(self, "epochs", low=1)
        if self.schedule not in ("linear", "cosine", "constant"):
            raise InputError(f"schedule is {self.schedule!r}, but must be linear, cosine or constant.")

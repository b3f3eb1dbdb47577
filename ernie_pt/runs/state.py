"""All that a checkpoint holds besides tensors."""

from dataclasses import dataclass, field
from typing import Any

from propeller_data.protocol import StreamState

_GROWTH_INTERVAL = 1000


@dataclass(kw_only=True)
class RunState:
    identity: dict[str, Any]
    batch_options: dict[str, int | None]
    global_batch: int
    step: int = 0
    """Updates done over all stages, skipped ones included."""
    stage: int = 0
    """The stage to which `stream` and the stored moments belong."""
    stream: StreamState | None = None
    tokens: int = 0
    skipped_steps: int = 0
    loss_scale: float = 2.0**15
    """Used only in fp16."""
    finite_streak: int = 0
    best: float | None = None
    best_step: int | None = None
    evaluations_since_best: int = 0
    unlogged: dict[str, list[float]] = field(default_factory=dict)
    """The total and the number of each value since the last line of the log."""

    def is_out_of_patience(self, patience: int | None) -> bool:
        return patience is not None and self.evaluations_since_best >= patience

    def adjust_loss_scale(self, finite: bool) -> None:
        # Paddle's GradScaler crashes at its first overflow under numpy 2.4.
        self.finite_streak = self.finite_streak + 1 if finite else 0
        if not finite:
            self.loss_scale = max(self.loss_scale / 2, 1.0)
        elif self.finite_streak % _GROWTH_INTERVAL == 0:
            self.loss_scale *= 2

    def note(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            total, number = self.unlogged.get(name, (0.0, 0))
            self.unlogged[name] = [total + value, number + 1]

    def take_means(self) -> dict[str, float]:
        means = {name: total / number for name, (total, number) in self.unlogged.items()}
        self.unlogged = {}
        return means

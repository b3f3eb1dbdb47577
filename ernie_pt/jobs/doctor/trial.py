"""One training run of the benchmark, and the verdict on it."""

import math
from dataclasses import dataclass

from ernie_pt.jobs.doctor.finding import Finding

# The widest gap at any step, as a share of the reference's first loss.
TOLERANCE = {"fp32": 2e-3, "fp16": 1e-2, "bf16": 1e-2}


@dataclass(frozen=True, kw_only=True)
class Trial:
    model: str
    rows: int
    operators: str
    """plain or fused."""
    fused: list[str]
    """The fused operators that passed their checks, and so ran."""
    precision: str
    losses: list[float | None]
    """Of each step; None where it was not finite."""
    tokens_per_s: float
    flops_per_s: float
    matmul_flops_per_s: float
    """The best that one large matmul reached in this precision."""

    @property
    def share_of_peak(self) -> float:
        return self.flops_per_s / self.matmul_flops_per_s


def judge(trial: Trial, reference: Trial) -> Finding:
    """Report a trial's speed, and whether its losses follow those of the plain operators in fp32."""
    text = (
        f"{trial.model}, {trial.operators} {trial.precision}: {trial.tokens_per_s:,.0f} tokens/s, "
        f"{trial.share_of_peak:.0%} of the matmul peak"
    )
    flags = f"--precision {trial.precision}" + " --no_fused_ops" * (trial.operators == "plain")
    remedy = f"Do not trust a run with {flags} here. Please send us the benchmark's file."
    losses, wanted = (
        [math.inf if loss is None else loss for loss in each.losses] for each in (trial, reference)
    )
    if math.inf in losses:
        return Finding(
            "training", "failed", f"{text}; step {losses.index(math.inf) + 1} was not finite", remedy
        )
    if trial is reference:
        text += f"; the loss went from {losses[0]:.2f} to {losses[-1]:.2f} in {len(losses)} steps"
        return Finding("training", "ok", text)
    gap = max(abs(loss - other) for loss, other in zip(losses, wanted, strict=True))
    if gap > TOLERANCE[trial.precision] * losses[0]:
        return Finding(
            "training", "failed", f"{text}; its losses are up to {gap:.2g} from plain fp32's", remedy
        )
    return Finding("training", "ok", f"{text}; its losses are within {gap:.1e} of plain fp32's")

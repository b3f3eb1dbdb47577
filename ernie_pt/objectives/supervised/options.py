"""The options of SMART adversarial training."""

from dataclasses import dataclass
from typing import Literal

from ernie_pt.errors import require_range


@dataclass(kw_only=True)
class SmartOptions:
    adv_train: bool = False
    """SMART: also penalise what a small, worst-case change of the embeddings does to the output."""
    adv_alpha: float = 1.0
    """That penalty's factor in the loss."""
    adv_radius: float = 1.0
    """The size of the change, in the norm of --adv_p_norm."""
    adv_p_norm: Literal["inf", "l2", "l1"] = "inf"
    """How the change is normalised; l1 keeps only its signs."""
    adv_norm_level: int = 0
    """0 normalises each token's change, and 1 each row's."""
    adv_k: int = 1
    """Gradient steps in the search for the change."""
    adv_step_size: float = 1e-3
    """The size of those steps."""
    adv_noise_var: float = 1e-5
    """The standard deviation of the change that the search starts from."""
    adv_epsilon: float = 1e-6
    """Added to a norm before dividing by it."""

    def __post_init__(self) -> None:
        require_range(
            self, "adv_alpha", "adv_radius", "adv_norm_level", "adv_step_size", "adv_noise_var", low=0
        )
        require_range(self, "adv_k", low=1)
        require_range(self, "adv_epsilon", low=1e-30)

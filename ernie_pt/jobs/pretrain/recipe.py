"""What a pretraining run does where its options say nothing. docs/recipe.md has the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.runs import checkpoints
from ernie_pt.runs.folder import refuse_changes
from ernie_pt.train.optim.optimizer import OptimizerSettings

WORD_RATE_FACTOR = 3.0
MOST_PASSES_WITHOUT_DROPOUT = 5
EARLY_SHARE, HIGHEST_EARLY_MASK_RATE = 0.7, 0.3
_NAME, _SKIPS_DROPOUT = "--recipe", "trains without dropout"


@dataclass(frozen=True)
class Recipe:
    name: str
    skips_dropout: bool
    """In this run only: the saved model keeps its rates, for fine-tuning."""
    resumes: bool
    early_mask_rate: float | None = None
    """None if the run masks at --mask_rate throughout."""
    early_mask_steps: int | None = None

    @property
    def is_quick(self) -> bool:
        return self.name == "quick"

    @property
    def options(self) -> dict[str, Any]:
        """The values in effect of those that it settles."""
        early = {"early_mask_rate": self.early_mask_rate, "early_mask_steps": self.early_mask_steps}
        return {"recipe": self.name, **early}

    @property
    def identity(self) -> dict[str, Any]:
        flags = {f"--{name}": value for name, value in self.options.items()}
        return flags | {_SKIPS_DROPOUT: self.skips_dropout}

    def optimizer(self, options: PretrainOptions) -> OptimizerSettings:
        factors = {"word_emb.weight": WORD_RATE_FACTOR} if self.is_quick else {}
        return replace(OptimizerSettings.from_options(options), rate_factors=factors)


def choose_recipe(
    options: PretrainOptions, is_preset: bool, passes: Callable[[], float], steps: int = 0
) -> Recipe:
    """A stored run keeps what it began with, even if it is lengthened. One from before recipes is plain."""
    if stored := checkpoints.newest_state(options.save_dir):
        return _stored_recipe(options, stored.identity)
    name = options.recipe or ("plain" if options.from_pretrained else "quick")
    may_skip = name == "quick" and is_preset and options.dropout is None
    early_rate, early_steps = _early_mask_rate(options, name), options.early_mask_steps
    if early_rate is not None and early_steps is None:
        early_steps = round(EARLY_SHARE * steps)
    return Recipe(
        name,
        skips_dropout=may_skip and passes() <= MOST_PASSES_WITHOUT_DROPOUT,
        resumes=False,
        early_mask_rate=early_rate,
        early_mask_steps=early_steps,
    )


def _early_mask_rate(options: PretrainOptions, name: str) -> float | None:
    if options.early_mask_rate is not None:
        return options.early_mask_rate
    # Other schedules promise that a lengthened run is the same as one that was long from the start.
    has_planned_end = options.schedule != "constant" and options.decay_tokens is None
    is_wanted = options.early_mask_steps or (name == "quick" and has_planned_end)
    rate = min(2 * options.mask_rate, HIGHEST_EARLY_MASK_RATE)
    return rate if is_wanted and options.objective == "mlm" and rate > options.mask_rate else None


def _stored_recipe(options: PretrainOptions, identity: dict[str, Any]) -> Recipe:
    recipe = Recipe(
        identity.get(_NAME) or "plain",
        skips_dropout=identity.get(_SKIPS_DROPOUT, False),
        resumes=True,
        early_mask_rate=identity.get("--early_mask_rate"),
        early_mask_steps=identity.get("--early_mask_steps"),
    )
    given = {f"--{name}": value for name in recipe.options if (value := getattr(options, name)) is not None}
    refuse_changes(options.save_dir, recipe.identity, given)
    return recipe

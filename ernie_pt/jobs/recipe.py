"""What a pretraining run does where its options say nothing. docs/recipe.md has the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ernie_pt.jobs.pretrain_options import PretrainOptions
from ernie_pt.train import checkpoints
from ernie_pt.train.optimizer import OptimizerSettings
from ernie_pt.train.run_folder import refuse_changes

WORD_RATE_FACTOR = 3.0
MOST_PASSES_WITHOUT_DROPOUT = 5
_NAME, _SKIPS_DROPOUT = "--recipe", "trains without dropout"


@dataclass(frozen=True)
class Recipe:
    name: str
    skips_dropout: bool
    """In this run only: the saved model keeps its rates, for fine-tuning."""
    resumes: bool

    @property
    def is_quick(self) -> bool:
        return self.name == "quick"

    @property
    def identity(self) -> dict[str, Any]:
        return {_NAME: self.name, _SKIPS_DROPOUT: self.skips_dropout}

    def optimizer(self, options: PretrainOptions) -> OptimizerSettings:
        factors = {"word_emb.weight": WORD_RATE_FACTOR} if self.is_quick else {}
        return replace(OptimizerSettings.from_options(options), rate_factors=factors)


def choose_recipe(options: PretrainOptions, is_preset: bool, passes: Callable[[], float]) -> Recipe:
    """A stored run keeps what it began with, even if it is lengthened. One from before recipes is plain."""
    if stored := checkpoints.newest_state(options.save_dir):
        name = stored.identity.get(_NAME) or "plain"
        refuse_changes(options.save_dir, {_NAME: name}, {_NAME: options.recipe or name})
        return Recipe(name, stored.identity.get(_SKIPS_DROPOUT, False), resumes=True)
    name = options.recipe or ("plain" if options.from_pretrained else "quick")
    may_skip = name == "quick" and is_preset and options.dropout is None
    return Recipe(name, may_skip and passes() <= MOST_PASSES_WITHOUT_DROPOUT, resumes=False)

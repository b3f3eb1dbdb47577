"""Chooses the recipe of a run, and settles what it leaves to the run's length and data."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.language.recipes import CUT, FOR_NEW_MODELS, PLAIN, RECIPES, Recipe
from ernie_pt.jobs.language.starting_model import DEFAULT_PRESET
from ernie_pt.model.config import PRESETS, ErnieConfig
from ernie_pt.model.surgery import with_small_tables
from ernie_pt.model.tensors import WORD_TABLE, Weights
from ernie_pt.runs.identity import Identity, refuse_changes, section
from ernie_pt.runs.state import RunState
from propeller_data.streams.pretraining import PretrainStream

logger = logging.getLogger(__name__)

EARLY_SHARE, HIGHEST_EARLY_MASK_RATE = 0.7, 0.3


@dataclass(frozen=True)
class ResolvedRecipe:
    """A recipe as it applies to one run."""

    recipe: Recipe
    skips_dropout: bool
    """In this run only: the saved model keeps its rates, for fine-tuning."""
    early_mask_rate: float | None
    """None if the run masks at --mask_rate throughout."""
    early_mask_steps: int | None

    @property
    def options(self) -> dict[str, Any]:
        """The values in effect of the options that it settles."""
        early = {"early_mask_rate": self.early_mask_rate, "early_mask_steps": self.early_mask_steps}
        return {"recipe": self.recipe.name, **early}

    @property
    def identity(self) -> Identity:
        return section("option", self.options) | {"skips_dropout": self.skips_dropout}

    def masked(self, stream: PretrainStream) -> PretrainStream:
        """Give the stream its early mask rate, if the run has one."""
        if self.early_mask_rate is None or not self.early_mask_steps:
            return stream
        logger.info(
            f"The mask rate is {self.early_mask_rate:g} through step {self.early_mask_steps:,}, "
            "and then --mask_rate, as in evaluation. --early_mask_steps sets that."
        )
        return stream.with_early_masking(self.early_mask_rate, self.early_mask_steps)

    def in_training(self, config: ErnieConfig) -> ErnieConfig:
        """Give the config with which a new model trains."""
        if not self.skips_dropout:
            return config
        logger.info(
            "No dropout, as the run was planned for at most %d passes. --dropout sets it.",
            self.recipe.passes_without_dropout,
        )
        return config.with_dropout(0.0)

    def rate_factors(self, paths: Iterable[str]) -> dict[str, float]:
        """Give the parameters whose learning rate is a multiple of the schedule's."""
        return {path: self.recipe.word_rate_factor for path in paths if path.endswith(WORD_TABLE)}

    def to_save(self, weights: Weights, config: ErnieConfig) -> Weights:
        """Give the trained weights as the model folder has them."""
        return with_small_tables(weights, config) if self.recipe.small_tables else weights


def choose_recipe(options: PretrainOptions, saved: RunState | None) -> Recipe:
    """Find the recipe of a saved run, or else the one that is asked for, or else the default."""
    if saved:
        return RECIPES[saved.identity.get("option.recipe") or PLAIN.name]  # one that names none had none
    default = FOR_NEW_MODELS if options.starts_new_model else CUT if options.starts_from_cut else PLAIN
    return RECIPES[options.recipe] if options.recipe else default


def resolve_recipe(
    recipe: Recipe,
    options: PretrainOptions,
    saved: RunState | None,
    stream: PretrainStream,
    steps: int,
    batch_size: int,
) -> ResolvedRecipe:
    """Settle the recipe of a run. A saved run keeps what it began with, even if it is lengthened."""
    if saved:
        return _saved_recipe(recipe, options, saved.identity)
    is_preset = (options.model or DEFAULT_PRESET) in PRESETS
    most_passes = recipe.passes_without_dropout if is_preset and options.dropout is None else 0
    early_rate, early_steps = _early_mask_rate(options, recipe), options.early_mask_steps
    if early_rate is not None and early_steps is None:
        early_steps = round(EARLY_SHARE * steps)
    is_short = most_passes > 0 and steps * batch_size <= most_passes * max(stream.examples_per_pass(), 1)
    return ResolvedRecipe(recipe, is_short, early_rate, early_steps)


def _early_mask_rate(options: PretrainOptions, recipe: Recipe) -> float | None:
    if options.early_mask_rate is not None:
        return options.early_mask_rate
    # Other schedules promise that a lengthened run is the same as one that was long from the start.
    has_planned_end = options.schedule != "constant" and options.decay_tokens is None
    is_wanted = options.early_mask_steps or (recipe.masks_more_early and has_planned_end)
    rate = min(2 * options.mask_rate, HIGHEST_EARLY_MASK_RATE)
    return rate if is_wanted and not options.is_causal and rate > options.mask_rate else None


def _saved_recipe(recipe: Recipe, options: PretrainOptions, identity: Identity) -> ResolvedRecipe:
    resolved = ResolvedRecipe(
        recipe,
        identity.get("skips_dropout", False),
        identity.get("option.early_mask_rate"),
        identity.get("option.early_mask_steps"),
    )
    given = {name: value for name in resolved.options if (value := getattr(options, name)) is not None}
    refuse_changes(options.save_dir, resolved.identity, section("option", given))
    return resolved

"""The table of recipes: what a run does where its options say nothing. See docs/design/recipe.md."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    only_for_new_models: bool = False
    word_meanings: bool = False
    """--init local also takes word vectors from the text, and leaves [CLS] free to read the whole row."""
    word_rate_factor: float = 1.0
    """The word table's learning rate, as a multiple of the schedule's."""
    masks_more_early: bool = False
    """Raise the mask rate in the first part of a run whose rate falls over its steps."""
    passes_without_dropout: float = 0
    """A preset trains without dropout in a run of at most this many passes over the text."""
    small_tables: bool = False
    """Scale the saved embedding tables down to the size at which they fine-tune well."""


PLAIN = Recipe(name="plain")
QUICK = Recipe(
    name="quick",
    only_for_new_models=True,
    word_meanings=True,
    word_rate_factor=3.0,
    masks_more_early=True,
    passes_without_dropout=5,
    small_tables=True,
)
RECIPES = {recipe.name: recipe for recipe in (QUICK, PLAIN)}
FOR_NEW_MODELS = QUICK

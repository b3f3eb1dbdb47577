"""The table of recipes: what a run does where its options say nothing. See docs/design/recipe.md."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    only_for_new_models: bool = False
    cased_vocabulary: bool = False
    """A vocabulary that is trained for --text keeps capitals and accents."""
    meaning_tokens: int = 0
    """--init local takes word vectors from this many tokens of text, and lets [CLS] read the whole row."""
    matching: bool = False
    """Start with a head that finds a word in the other segment, and add side losses. A new model also starts
    with word shapes."""
    whole_words: bool = False
    """On a text of Chinese characters, add side losses on the words that they spell."""
    sampled_words: bool = False
    """Train the word head on a sample of a large vocabulary."""
    word_rate_factor: float = 1.0
    """The word table's learning rate, as a multiple of the schedule's."""
    masks_more_early: bool = False
    """Raise the mask rate in the first part of a run whose rate falls over its steps."""
    passes_without_dropout: float = 0
    """A preset or a cut trains without dropout in a run of at most this many passes over the text."""
    small_tables: bool = False
    """Scale the saved embedding tables down to the size at which they fine-tune well."""
    frozen_tables: bool = False
    """A student keeps its teacher's embedding tables as they are."""


PLAIN = Recipe(name="plain")
QUICK = Recipe(
    name="quick",
    only_for_new_models=True,
    meaning_tokens=4_000_000,
    word_rate_factor=3.0,
    masks_more_early=True,
    passes_without_dropout=5,
    small_tables=True,
)
TRANSFER = replace(
    QUICK,
    name="transfer",
    cased_vocabulary=True,
    meaning_tokens=24_000_000,
    matching=True,
    whole_words=True,
    sampled_words=True,
)
CUT = Recipe(name="cut", matching=True, passes_without_dropout=5, frozen_tables=True)
RECIPES = {recipe.name: recipe for recipe in (TRANSFER, QUICK, CUT, PLAIN)}
FOR_NEW_MODELS = TRANSFER

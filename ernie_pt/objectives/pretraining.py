"""The table of pretraining objectives, by the name that `--objective` gives them."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True, kw_only=True)
class PretrainingObjective:
    loss: str
    """Its `Objective` class, as `module:name`. It is imported at first use, as `--help` needs no Paddle."""
    causal: bool = False
    """Whether the rows are unmasked, and the model predicts each next token from those before it."""
    predicts_words: bool = True
    """Whether the saved model has a word head, as filling masks and a distilled student need."""

    def build(self, model: Any, **settings: Any) -> Any:
        """Make the loss. It is a `LanguageObjective`, and takes its arguments."""
        return resolve_name(self.loss)(model, **settings)


OBJECTIVES = {
    "mlm": PretrainingObjective(loss="ernie_pt.objectives.language:LanguageObjective"),
    "causal": PretrainingObjective(loss="ernie_pt.objectives.language:LanguageObjective", causal=True),
    "rtd": PretrainingObjective(
        loss="ernie_pt.objectives.replaced_tokens:ReplacedTokens", predicts_words=False
    ),
}

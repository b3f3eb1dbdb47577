"""The options of the commands that use a trained model. No Paddle, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from ernie_pt.errors import InputError, require_range


@dataclass(kw_only=True)
class UseOptions:
    model: Positional[str]
    """A model folder or a Hugging Face name."""
    weights: Path | None = None
    """A weights file to use instead of the one in that folder, such as upstream's ckpt.bin."""


@dataclass(kw_only=True)
class FillMaskOptions(UseOptions):
    texts: Positional[list[str]]
    """Texts, each with one [MASK] or more."""
    top_k: int = 5
    """Suggestions for each mask."""
    json: bool = False
    """Print one JSON document."""

    def __post_init__(self) -> None:
        self.texts = [self.texts] if isinstance(self.texts, str) else self.texts
        if not self.texts:
            raise InputError('Give a text after the model, such as "Paris is the [MASK] of France."')
        require_range(self, "top_k", low=1)

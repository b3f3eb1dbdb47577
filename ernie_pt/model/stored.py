"""A model as numpy arrays: what the formats read and write, and what surgery edits."""

from dataclasses import dataclass
from pathlib import Path

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.tensors import Head, Weights, has


@dataclass(frozen=True)
class StoredModel:
    """A config with its weights, and the folder that they came from."""

    config: ErnieConfig
    weights: Weights
    """Under our names. Every encoder tensor is there; a head is whole or absent."""
    folder: Path | None
    """Where the tokenizer is."""

    def has(self, head: Head) -> bool:
        """Tell whether the model was stored with `head`."""
        return has(self.weights, head)

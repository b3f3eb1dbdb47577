"""A model as numpy arrays: what the formats read and write, and what surgery edits."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.tensors import Head, Weights, head_shapes

if TYPE_CHECKING:
    from ernie_pt.model.formats.task_heads import PublishedHead


@dataclass(frozen=True)
class StoredModel:
    """A config with its weights, and the folder that they came from."""

    config: ErnieConfig
    weights: Weights
    """Under our names. Every encoder tensor is there; a head is whole or absent."""
    folder: Path | None
    """Where the tokenizer is."""
    published_head: "PublishedHead | None" = None
    unread: str = ""
    """A sentence on the tensors of a peer's file that are in neither `weights` nor `published_head`."""

    def has(self, head: Head) -> bool:
        """Tell whether the model was stored with `head`."""
        shapes = head_shapes(self.config)
        return head in shapes and all(name in self.weights for name in shapes[head])

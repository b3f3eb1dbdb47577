"""What one peer, transformers or PaddleNLP, calls the tensors and classes of one family."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.settings import Settings
from ernie_pt.model.tensors import CLASSIFIER, POOLER, WORD_BIAS, Layer, all_shapes, block, early_ffn

Peer = Literal["hf", "paddlenlp"]
PEER_NAMES: dict[Peer, str] = {"hf": "transformers", "paddlenlp": "PaddleNLP"}

Part = TypeVar("Part")
Names = dict[Layer | str, str]
"""From one of our layers to the peer's path for it, or from one of our tensors to the peer's name for it."""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One peer's names for one family."""

    prefix: str
    """Stands before the names of `body` and `block` when the model has a head."""
    body: Names
    block_path: str
    """With `{}` for the block's number."""
    block: dict[str, str]
    """From each field of `tensors.Block` to the peer's path under `block_path`."""
    early_ffn: tuple[str, ...] = ()
    """The paths under `block_path` of the layers of `tensors.early_ffn`, with `{}` for its number."""
    heads: Names
    word_biases: tuple[str, ...]
    """The names of the word head's bias, which a peer may store more than once."""
    decoders: tuple[str, ...]
    """The names of the word head's copy of the word table."""
    decoder_is_transposed: bool = False
    """Whether that copy is [width, words]."""
    classes: dict[str, str]
    """The peer's class for each use of the model; see `class_names`."""
    defaults: Settings = field(default_factory=dict)
    """The values of `ErnieConfig` that the peer assumes, where they are not ours."""
    fixed: Settings = field(default_factory=dict)
    """The values of `ErnieConfig` that the peer's classes cannot vary."""
    task_layers: dict[str, Names] = field(default_factory=dict)
    """By use, the layers that the peer's task class names otherwise. Its head is usually `classifier`."""
    caveats: dict[str, str] = field(default_factory=dict)
    """By use, what an export must tell the user about the peer's class."""

    def names(self, config: ErnieConfig, prefixed: bool) -> dict[str, str]:
        """Map our tensor names to the peer's, for every tensor that both have."""
        body = dict(self.body)
        for index in range(config.block_count):
            ours, path = block(index), self.block_path.format(index)
            body |= {getattr(ours, part): f"{path}.{theirs}" for part, theirs in self.block.items()}
            for number in range(config.num_feedforward_networks - 1):
                paths = [f"{path}.{theirs.format(number)}" for theirs in self.early_ffn]
                body.update(zip(early_ffn(index, number), paths, strict=False))
        if prefixed:
            body = {part: f"{self.prefix}.{theirs}" for part, theirs in body.items()}
        names = _by_tensor({**body, **self.heads, WORD_BIAS: self.word_biases[0]})
        return {name: names[name] for name in all_shapes(config) if name in names}

    def names_in(self, config: ErnieConfig, stored: Collection[str]) -> dict[str, str]:
        """Map our tensor names to those of a weights file that holds the tensors `stored`.

        The dense layer with which a classifier begins is our pooler.
        """
        names = self.names(config, prefixed=any(name.startswith(f"{self.prefix}.") for name in stored))
        for use in self.task_layers:
            task = self.task_names(use)
            if task.pop(CLASSIFIER.weight) in stored and task.get(POOLER.weight) in stored:
                return _renamed(names, {name: task[name] for name in all_shapes(config) if name in task})
        return names

    def names_for(self, config: ErnieConfig, use: str) -> dict[str, str]:
        """Map our tensor names, a task head's among them, to those of the peer's class for `use`."""
        return _renamed(self.names(config, prefixed=use != "body"), self.task_names(use))

    def task_names(self, use: str) -> dict[str, str]:
        """Map the tensors of `CLASSIFIER`, and of a pooler that is part of the head, to the peer's names."""
        return _by_tensor({CLASSIFIER: "classifier", **self.task_layers.get(use, {})})


def class_names(stem: str, *, pretraining: str | None = None, causal: str | None = None) -> dict[str, str]:
    """Name a family's class for each use. `pretraining` holds both the word head and the pair head."""
    suffixes = {
        "body": "Model",
        "words": "ForMaskedLM",
        "pretraining": pretraining,
        "causal": causal,
        "rows": "ForSequenceClassification",
        "tagging": "ForTokenClassification",
        "span": "ForQuestionAnswering",
    }
    return {use: stem + suffix for use, suffix in suffixes.items() if suffix}


def paddle_norms(names: dict[Part, str]) -> dict[Part, str]:
    """Respell transformers' `LayerNorm` as PaddleNLP's `layer_norm`."""
    return {ours: theirs.replace("LayerNorm", "layer_norm") for ours, theirs in names.items()}


def _renamed(names: dict[str, str], changes: dict[str, str]) -> dict[str, str]:
    """Apply `changes`, and drop each tensor whose name in the peer they give to another."""
    taken = set(changes.values())
    return {ours: theirs for ours, theirs in names.items() if theirs not in taken} | changes


def _by_tensor(names: Names) -> dict[str, str]:
    tensors: dict[str, str] = {}
    for ours, theirs in names.items():
        if isinstance(ours, Layer):
            tensors.update(zip(ours.tensors, Layer(theirs).tensors, strict=True))
        else:
            tensors[ours] = theirs
    return tensors

"""What every model family does: translate its config and its tensors between a peer's terms and ours.

The methods here suit a family that differs from BERT only in its names. Others extend them.
"""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.model.config import POOLER_STRUCTURE, STRUCTURE, ErnieConfig
from ernie_pt.model.families.dialect import Dialect, Peer
from ernie_pt.model.settings import COMMON_KEYS, Settings, pick, require_value
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import (
    HEADS,
    LOOKUPS,
    POOLER,
    SEGMENT_TABLE,
    WORD_BIAS,
    WORD_TABLE,
    Tensors,
    Weights,
)

logger = logging.getLogger(__name__)

_SHARED_KEYS = (*COMMON_KEYS, "layer_norm_eps", "pad_token_id")
_ACTIVATIONS = {
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "position_embedding_type": ("absolute",),
    "add_cross_attention": (False,),
    "pruned_heads": ({},),
    "inner_group_num": (1,),
    "fuse": (False,),
    "quantization_config": (None, {}),
    "auto_map": (None, {}),
}


@dataclass(frozen=True)
class Family:
    """One `model_type`, in every peer that has it."""

    name: str
    """The peers' `model_type`, and the value of `ErnieConfig.family`."""
    dialects: Mapping[Peer, Dialect]
    """For each peer that has this family."""
    holds: tuple[str, ...] = ()
    """The fields of `ErnieConfig` that it can express and BERT cannot."""

    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        """Turn the content of a `config.json` into the `ErnieConfig` fields of what `peer` would build."""
        for key, allowed in _SUPPORTED.items():
            require_value(settings, key, *allowed)
        dialect = self.dialects[peer]
        values = {"in_order_label": 0, **dialect.defaults, **pick(settings, *_SHARED_KEYS)}
        activation = values.get("hidden_act", "gelu")
        values["hidden_act"] = _ACTIVATIONS.get(str(activation), activation)
        values["causal"] = "causal" in dialect.classes and bool(settings.get("is_decoder"))
        require_value(values, "hidden_act", dialect.fixed.get("hidden_act", values["hidden_act"]))
        return values | dialect.fixed

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        """Make the content of a `config.json` for the peer's class for `use`."""
        settings: Settings = {"architectures": [self.dialects[peer].classes[use]], "model_type": self.name}
        settings |= pick(asdict(config), *_SHARED_KEYS) | {"intermediate_size": config.ffn_width}
        if config.hidden_act == "gelu_tanh":
            # Most of PaddleNLP's models look the name up in paddle.nn.functional, which has no such form.
            settings["hidden_act"] = "gelu_new" if peer == "hf" else "gelu"
        if config.causal:
            settings["is_decoder"] = True
        return settings

    def read_tensors(self, tensors: Tensors, config: ErnieConfig, peer: Peer, tied: bool) -> Tensors:
        """Move the model's tensors out of `tensors`, and return them under our names, as [in, out].

        They keep their number types, and the caller checks that all are there and have the right shapes.
        `tied` is the config's `tie_word_embeddings`.
        """
        dialect = self.dialects[peer]
        names = dialect.names_in(config, tensors)
        _merge_tied_copies(tensors, dialect, names, tied)
        found = {ours: tensors.pop(theirs) for ours, theirs in names.items() if theirs in tensors}
        return {name: array.T if self.transposes(name, peer) else array for name, array in found.items()}

    def write_tensors(self, model: StoredModel, peer: Peer, use: str) -> Weights:
        """Give the model's tensors the names and the shapes of the peer's class for `use`."""
        dialect = self.dialects[peer]
        names = dialect.names_for(model.config, use)
        tensors = {
            names[name]: array.T if self.transposes(name, peer) else array
            for name, array in model.weights.items()
        }
        if peer == "paddlenlp" and model.has("MLM head"):  # it wants a tied tensor under each of its names
            tensors |= dict.fromkeys(dialect.word_biases, model.weights[WORD_BIAS])
            table = model.weights[WORD_TABLE]
            tensors |= dict.fromkeys(
                dialect.decoders[:1], table.T if dialect.decoder_is_transposed else table
            )
        return tensors

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        """Name each thing in the model that this family lacks in `peer`, to follow "has no model with"."""
        config, dialect, found = model.config, self.dialects[peer], []
        if {config.key_width, config.value_width} != {config.inner_width // config.num_attention_heads}:
            found.append("query_hidden_size_per_head or value_hidden_size_per_head")
        usual = {key: getattr(ErnieConfig, key) for key in STRUCTURE + POOLER_STRUCTURE}
        for key, value in (usual | dialect.fixed).items():
            matters = key not in self.holds and (key not in POOLER_STRUCTURE or model.has("pooler"))
            if matters and getattr(config, key) != value:
                found.append(config.describe(key))
        if config.causal and "causal" not in dialect.classes:
            # PaddleNLP has causal models, but none with these blocks.
            found.append("causal" if peer == "hf" else "this encoder's blocks and causal attention")
        if POOLER.weight in model.weights and POOLER not in dialect.body | dialect.task_layers.get(
            "rows", {}
        ):
            found.append("a pooler")
        return found

    def needs_segments(self, peer: Peer) -> bool:
        """Tell whether the peer's model always has a segment table."""
        return SEGMENT_TABLE in self.dialects[peer].body and "type_vocab_size" not in self.holds

    def adapt(self, model: StoredModel, peer: Peer) -> tuple[StoredModel, list[str]]:
        """Rearrange a model without obstacles so that `peer` computes the same, and say what changed."""
        return model, []

    def peer_of(self, stored: Tensors) -> Peer:
        """Tell from the tensors' names which peer wrote a folder, as both use the same file names."""
        is_paddle = any("embeddings.layer_norm" in name or ".self_attn." in name for name in stored)
        return "paddlenlp" if is_paddle else "hf"

    def transposes(self, name: str, peer: Peer) -> bool:
        """Tell whether `peer` stores our tensor `name` transposed, as PyTorch does all but its tables."""
        return peer == "hf" and name not in LOOKUPS


def _merge_tied_copies(tensors: Tensors, dialect: Dialect, names: dict[str, str], tied: bool) -> None:
    """Leave one word table and one word bias in `tensors`, and no word head that uses another table."""
    if biases := [tensors.pop(name) for name in dialect.word_biases if name in tensors]:
        tensors[names[WORD_BIAS]] = biases[-1]  # the decoder's own is the one that is used
    for stored in [tensors.pop(name) for name in dialect.decoders if name in tensors]:
        decoder = stored.T if dialect.decoder_is_transposed else stored
        if np.array_equal(decoder, tensors.setdefault(names[WORD_TABLE], decoder)):
            continue
        if not tied:
            raise InputError(
                "tie_word_embeddings is false, but ernie-pt's word head always uses the word table. "
                "Set it to true to load the encoder without that head."
            )
        logger.warning("The stored MLM head does not use the word table, as ours does, so it is left out.")
        for name in names.keys() & HEADS["MLM head"]:
            tensors.pop(names[name], None)

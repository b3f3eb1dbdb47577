"""A made-up family, with its own keys and names, one matrix for queries, keys and values, and no segments."""

from dataclasses import replace

import numpy as np

from ernie_pt.model import tensors as ours
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Dialect

KEYS = {
    "words": "vocab_size",
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "inner": "intermediate_size",
    "reach": "max_position_embeddings",
}
HF = Dialect(
    prefix="heron",
    body={ours.WORD_TABLE: "words", ours.POSITION_TABLE: "places", ours.EMBEDDING_NORM: "first_norm"},
    block_path="stack.{}",
    block={
        **{part: part for part in ("query", "key", "value")},
        "attention_out": "mix",
        "attention_norm": "mix_norm",
        "ffn_in": "up",
        "ffn_out": "down",
        "ffn_norm": "down_norm",
    },
    heads={ours.WORD_DENSE: "guess.dense", ours.WORD_NORM: "guess.norm"},
    word_biases=("guess.bias",),
    decoders=(),
    classes={"body": "HeronModel", "words": "HeronForMaskedLM"},
    defaults={"type_vocab_size": 1, "has_pooler": False, "hidden_act": "relu", "layer_norm_eps": 1e-6},
)


def joined_names(config, prefix):
    for index in range(config.num_hidden_layers):
        for leaf in ("weight", "bias"):
            path = f"{prefix}stack.{index}"
            yield f"{path}.qkv.{leaf}", [f"{path}.{part}.{leaf}" for part in ("query", "key", "value")]


class Heron(Family):
    def read_config(self, settings, peer):
        return super().read_config({field: settings.get(key) for key, field in KEYS.items()}, peer)

    def write_config(self, config, peer, use):
        usual = super().write_config(config, peer, use)
        kept = {key: usual[key] for key in ("architectures", "model_type")}
        return kept | {key: usual[field] for key, field in KEYS.items()}

    def read_tensors(self, tensors, config, peer, tied):
        for joined, parts in joined_names(config, "heron." if "heron.words" in tensors else ""):
            if joined in tensors:
                tensors.update(zip(parts, np.split(tensors.pop(joined), 3), strict=True))
        segments = {ours.SEGMENT_TABLE: np.zeros((1, config.hidden_size), np.float32)}
        return super().read_tensors(tensors, config, peer, tied) | segments

    def write_tensors(self, model, peer, use):
        weights = dict(model.weights)
        weights[ours.POSITION_TABLE] = weights[ours.POSITION_TABLE] + weights.pop(ours.SEGMENT_TABLE)
        tensors = super().write_tensors(replace(model, weights=weights), peer, use)
        for joined, parts in joined_names(model.config, "" if use == "body" else "heron."):
            tensors[joined] = np.concatenate([tensors.pop(part) for part in parts])
        return tensors

    def obstacles(self, model, peer):
        config, found = model.config, super().obstacles(model, peer)
        fixed = ("type_vocab_size", "hidden_act")
        return found + [
            f"{key} {getattr(config, key)}" for key in fixed if getattr(config, key) != HF.defaults[key]
        ]


FAMILY = Heron("heron", {"hf": HF})

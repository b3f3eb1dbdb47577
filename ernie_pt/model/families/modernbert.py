"""ModernBERT: pre-norm blocks with rotary positions, local layers and a gated feed-forward layer.

Only transformers has it. Each of its task heads begins with a dense layer and a norm, which are our pooler.
"""

from collections.abc import Iterator

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.model import tensors as ours
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Dialect, Names, Peer, class_names
from ernie_pt.model.settings import Settings, make_config, require_value, respelt, whole_number
from ernie_pt.model.stored import StoredModel

_KEYS = {
    "hidden_activation": "hidden_act",
    "norm_eps": "layer_norm_eps",
    "embedding_dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_BIAS_KEYS = ("norm_bias", "attention_bias", "mlp_bias", "classifier_bias")
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_PARTS = ("query", "key", "value")
_POOLER: Names = {ours.POOLER: "head.dense", ours.POOLER_NORM: "head.norm"}
HF = Dialect(
    prefix="model",
    body={
        ours.WORD_TABLE: "embeddings.tok_embeddings.weight",
        ours.EMBEDDING_NORM: "embeddings.norm",
        ours.FINAL_NORM: "final_norm",
    },
    block_path="layers.{}",
    block={
        **{part: f"attn.Wqkv[{part}]" for part in _PARTS},
        "attention_out": "attn.Wo",
        "attention_norm": "attn_norm",
        "ffn_in": "mlp.Wi",
        "ffn_out": "mlp.Wo",
        "ffn_norm": "mlp_norm",
    },
    heads={ours.WORD_DENSE: "head.dense", ours.WORD_NORM: "head.norm"},
    word_biases=("decoder.bias",),
    decoders=("decoder.weight",),
    classes=class_names("ModernBert"),
    defaults={
        "intermediate_size": 1152,
        "max_position_embeddings": 8192,
        "layer_norm_eps": 1e-5,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
        "has_pair_head": False,
    },
    fixed={
        "gated_ffn": True,
        "pre_norm": True,
        "skip_first_norm": True,
        "has_position_table": False,
        "type_vocab_size": 0,
        "hidden_act": "gelu",
        "pooler_act": "gelu",
        "pooler_norm": True,
    },
    task_layers=dict.fromkeys(("rows", "tagging", "span"), _POOLER),
)


class ModernBert(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        has_biases = bool(settings.get("norm_bias"))
        for key in _BIAS_KEYS:  # ours are all there or all absent
            require_value({key: False} | settings, key, has_biases)
        require_value(settings, "decoder_bias", True)
        require_value(settings, "rope_scaling", None)
        require_value(settings, "classifier_activation", "gelu")
        require_value(settings, "classifier_pooling", "cls", "mean")
        # Published files carry some of BERT's keys, which transformers does not read.
        known = {key: value for key, value in settings.items() if key not in _KEYS.values()}
        values = super().read_config(respelt(known, _KEYS) | {"position_embedding_type": None}, peer)
        return values | {
            "use_bias": has_biases,
            "pooler_input": "mean" if settings.get("classifier_pooling") == "mean" else "first",
            "rope_theta": _theta(settings, _GLOBAL, "global_rope_theta", 160_000.0),
            "local_rope_theta": _theta(settings, _LOCAL, "local_rope_theta", 10_000.0),
            "local_layers": _local_layers(settings, make_config(values).num_hidden_layers),
            "attention_window": whole_number(settings, "local_attention", 128) // 2,
        }

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        settings = respelt(super().write_config(config, peer, use), {new: old for old, new in _KEYS.items()})
        del settings["type_vocab_size"]
        layers = range(config.num_hidden_layers)
        return settings | {
            **dict.fromkeys(_BIAS_KEYS, config.use_bias),
            **dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id")),
            "mlp_dropout": config.hidden_dropout_prob,
            "classifier_pooling": "mean" if config.pooler_input == "mean" else "cls",
            "global_rope_theta": float(config.rope_theta or 0),
            "local_rope_theta": float(config.local_rope_theta or config.rope_theta or 0),
            "local_attention": 2 * (config.attention_window or 64),
            "global_attn_every_n_layers": _period(config) or 1,
            "layer_types": [_LOCAL if layer in config.local_layers else _GLOBAL for layer in layers],
        }

    def read_tensors(
        self, tensors: ours.Tensors, config: ErnieConfig, peer: Peer, tied: bool
    ) -> ours.Tensors:
        for joined, parts in _joined_names(HF.names_in(config, tensors)):
            if joined in tensors:
                tensors.update(zip(parts, np.array_split(np.atleast_1d(tensors.pop(joined)), 3), strict=True))
        return super().read_tensors(tensors, config, peer, tied)

    def write_tensors(self, model: StoredModel, peer: Peer, use: str) -> ours.Weights:
        tensors = super().write_tensors(model, peer, use)
        for joined, parts in _joined_names(HF.names_for(model.config, use)):
            tensors[joined] = np.concatenate([tensors.pop(part) for part in parts])
        return tensors

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        found = super().obstacles(model, peer)
        return found if model.config.rope_theta else [*found, "no rope_theta"]

    def adapt(self, model: StoredModel, peer: Peer) -> tuple[StoredModel, list[str]]:
        note = (
            "Its local layers follow no period, which only layer_types can say: use transformers 5 or later."
        )
        return model, [] if _period(model.config) else [note]


def _joined_names(names: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Pair each stored tensor of queries, keys and values with the names of its three parts."""
    for name in names.values():
        if "[query]" in name:
            yield name.replace("[query]", ""), [name.replace("[query]", f"[{part}]") for part in _PARTS]


def _theta(settings: Settings, kind: str, old_key: str, default: float) -> object:
    """Read a kind of layer's rotary base, as transformers 5 spells it or else as version 4 does."""
    kinds = settings.get("rope_parameters") or {}
    own = kinds.get(kind) or {} if isinstance(kinds, dict) else None
    if not isinstance(own, dict):
        raise InputError(f"rope_parameters must hold an object for {kind}.")
    require_value(own, "rope_type", "default")
    return own.get("rope_theta", settings.get(old_key, default))


def _local_layers(settings: Settings, depth: int) -> tuple[int, ...]:
    kinds = settings.get("layer_types")
    if kinds is None:
        period = whole_number(settings, "global_attn_every_n_layers", 3)
        return tuple(layer for layer in range(depth) if layer % period)
    if (
        not isinstance(kinds, list)
        or len(kinds) != depth
        or any(each not in (_GLOBAL, _LOCAL) for each in kinds)
    ):
        raise InputError(f"layer_types must give {_GLOBAL} or {_LOCAL} for each of the {depth} layers.")
    return tuple(layer for layer, kind in enumerate(kinds) if kind == _LOCAL)


def _period(config: ErnieConfig) -> int | None:
    """Find the n for which every n-th layer, from the first, is the only global one."""
    layers = range(config.num_hidden_layers)
    local = set(config.local_layers)
    return next(
        (n for n in range(1, len(layers) + 1) if local == {each for each in layers if each % n}), None
    )


FAMILY = ModernBert(
    "modernbert", {"hf": HF}, holds=("rope_theta", "local_layers", "use_bias", "pooler_input")
)

"""The named shapes of a new model, as fields of `ErnieConfig`."""

from typing import Any

Shape = dict[str, Any]


def _bert(layers: int, width: int) -> Shape:
    return {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": width // 64}


def _modern(layers: int, width: int) -> Shape:
    return _bert(layers, width) | {
        "intermediate_size": width * 3 // 2,
        "gated_ffn": True,
        "use_bias": False,
        "pre_norm": True,
        "skip_first_norm": True,
        "has_position_table": False,
        "type_vocab_size": 0,
        "rope_theta": 160_000.0,
        "local_layers": tuple(layer for layer in range(layers) if layer % 3),
        "attention_window": 64,
        "local_rope_theta": 10_000.0,
        "pooler_input": "mean",
        "pooler_act": "gelu",
        "pooler_norm": True,
        "has_pair_head": False,
    }


def _mobile(layers: int, bottleneck: int, networks: int, ffn_width: int) -> Shape:
    return {
        "num_hidden_layers": layers,
        "hidden_size": 512,
        "num_attention_heads": 4,
        "embedding_size": 128,
        "bottleneck_size": bottleneck,
        "num_feedforward_networks": networks,
        "intermediate_size": ffn_width,
        "hidden_act": "relu",
        "hidden_dropout_prob": 0.0,
        "pooler_act": "identity",
    }


SHAPES: dict[str, Shape] = {
    "tiny": _bert(2, 128),
    "mini": _bert(4, 256),
    "small": _bert(6, 512),
    "base": _bert(12, 768),
    "large": _bert(24, 1024),
    "modern-mini": _modern(6, 256),
    "modern-base": _modern(22, 768),
    "mobilebert": _mobile(24, 128, 4, 512),
    "edgetpu-xxs": _mobile(6, 128, 2, 1024),
    "edgetpu-xs": _mobile(8, 256, 4, 1024),
    "edgetpu-s": _mobile(12, 256, 4, 1024),
    "edgetpu-m": _mobile(12, 256, 6, 1024),
}

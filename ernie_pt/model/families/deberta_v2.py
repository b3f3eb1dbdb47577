"""DeBERTa-v2 and v3: BERT's blocks, whose attention also scores words against relative positions."""

from dataclasses import replace

from ernie_pt.errors import InputError
from ernie_pt.model import tensors as ours
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer, class_names
from ernie_pt.model.settings import Settings, make_config, require_value, whole_number
from ernie_pt.model.stored import StoredModel

_PUBLISHED_FORM = {"relative_attention": True, "share_att_key": True, "norm_rel_ebd": "layer_norm"}
_IF_ABSENT = {"relative_attention": False, "share_att_key": False, "norm_rel_ebd": "none", "pos_att_type": ""}
_BOTH_TERMS = ("p2c|c2p", "c2p|p2c", ["p2c", "c2p"], ["c2p", "p2c"])
HF = replace(
    bert.HF,
    prefix="deberta",
    body={
        **bert.EMBEDDINGS,
        ours.RELATIVE_TABLE: "encoder.rel_embeddings.weight",
        ours.RELATIVE_NORM: "encoder.LayerNorm",
        ours.CONVOLUTION: "encoder.conv.conv",
        ours.CONVOLUTION_NORM: "encoder.conv.LayerNorm",
    },
    block={**bert.HF.block, **{part: f"attention.self.{part}_proj" for part in ("query", "key", "value")}},
    heads={layer: bert.HF.heads[layer] for layer in (ours.WORD_DENSE, ours.WORD_NORM)},
    classes=class_names("DebertaV2"),
    defaults={
        "type_vocab_size": 0,
        "layer_norm_eps": 1e-7,
        "intermediate_size": 6144,
        "has_pair_head": False,
    },
    fixed={"hidden_act": "gelu", "pooler_act": "gelu"},
    task_layers={**bert.HF.task_layers, "rows": {ours.POOLER: "pooler.dense"}},
)
# Its class with a word head cannot be built in PaddleNLP 2.8.
PADDLENLP = replace(HF, classes={use: name for use, name in HF.classes.items() if use != "words"})


class DebertaV2(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
        config = make_config(values)
        given = _IF_ABSENT | {key: value for key, value in settings.items() if value is not None}
        require_value(given, "pos_att_type", *_BOTH_TERMS)
        usual = dict.fromkeys(("embedding_size", "pooler_hidden_size"), config.hidden_size)
        usual |= {"attention_head_size": config.key_width, "conv_groups": 1}
        for key, value in (_PUBLISHED_FORM | usual | {"pooler_hidden_act": "gelu"}).items():
            require_value(given, key, value)
        if kernel := whole_number(given, "conv_kernel_size", 0, lowest=0):
            require_value({"conv_act": "tanh"} | given, "conv_act", "gelu")
        buckets, reach = (
            max(whole_number(given, key, 0, lowest=-1), 0)
            for key in ("position_buckets", "max_relative_positions")
        )
        reach = reach or config.max_position_embeddings
        return values | {
            "has_position_table": given.get("position_biased_input", True),
            "disentangled_span": buckets or reach,
            "disentangled_reach": reach if buckets else None,
            "conv_kernel_size": kernel,
        }

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        span, reach, kernel = config.disentangled_span, config.disentangled_reach, config.conv_kernel_size
        return super().write_config(config, peer, use) | {
            **_PUBLISHED_FORM,
            **({"conv_kernel_size": kernel, "conv_act": "gelu"} if kernel else {}),
            "pos_att_type": _BOTH_TERMS[0],
            "position_biased_input": config.has_position_table,
            "position_buckets": span if reach else -1,
            "max_relative_positions": reach or span,
        }

    def read_tensors(
        self, tensors: ours.Tensors, config: ErnieConfig, peer: Peer, tied: bool
    ) -> ours.Tensors:
        found, name = super().read_tensors(tensors, config, peer, tied), ours.CONVOLUTION.weight
        if name in found and found[name].ndim == 3:  # it is now [kernel, in, out]
            found[name] = found[name].reshape(-1, found[name].shape[-1])
        return found

    def write_tensors(self, model: StoredModel, peer: Peer, use: str) -> ours.Weights:
        weights, name, width = dict(model.weights), ours.CONVOLUTION.weight, model.config.hidden_size
        if name in weights:
            weights[name] = weights[name].reshape(-1, width, width)
        return super().write_tensors(replace(model, weights=weights), peer, use)

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        found = super().obstacles(model, peer)
        return found if model.config.disentangled_span else [*found, "no disentangled_span"]

    def peer_of(self, stored: ours.Tensors) -> Peer:
        """Tell the peer from the shape of a feed-forward layer, as both use the same names."""
        name = next((name for name in stored if name.endswith("intermediate.dense.weight")), "")
        weight, bias = stored.get(name), stored.get(name.removesuffix("weight") + "bias")
        if weight is None or bias is None or weight.ndim != 2:
            return "hf"  # the check of the tensors will say what is wrong
        if weight.shape[0] == weight.shape[1]:
            raise InputError(
                "intermediate_size equals hidden_size, so nothing tells whether transformers or PaddleNLP "
                "wrote this DeBERTa. ernie-pt does not read such a model."
            )
        return "paddlenlp" if weight.shape[1:] == bias.shape else "hf"

    def transposes(self, name: str, peer: Peer) -> bool:
        return name == ours.CONVOLUTION.weight or super().transposes(name, peer)


FAMILY = DebertaV2(
    "deberta-v2",
    {"hf": HF, "paddlenlp": PADDLENLP},
    holds=("disentangled_span", "conv_kernel_size", "has_position_table", "type_vocab_size"),
)

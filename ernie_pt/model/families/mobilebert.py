"""MobileBERT and its EdgeTPU shapes: bottleneck blocks without true norms, and words read in threes."""

from dataclasses import replace

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer, class_names, paddle_norms
from ernie_pt.model.settings import Settings, pick, require_value, respelt
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import EMBEDDING_PROJECTION, WORD_HEAD_TABLE

_PUBLISHED_FORM = {
    "trigram_input": True,
    "use_bottleneck": True,
    "use_bottleneck_attention": False,
    "key_query_shared_bottleneck": True,
    "normalization_type": "no_norm",
}
HF = replace(
    bert.HF,
    prefix="mobilebert",
    body={**bert.HF.body, EMBEDDING_PROJECTION: "embeddings.embedding_transformation"},
    block={
        **bert.HF.block,
        "narrow": "bottleneck.input.dense",
        "narrow_norm": "bottleneck.input.LayerNorm",
        "narrow_qk": "bottleneck.attention.dense",
        "narrow_qk_norm": "bottleneck.attention.LayerNorm",
        "widen": "output.bottleneck.dense",
        "widen_norm": "output.bottleneck.LayerNorm",
    },
    early_ffn=("ffn.{}.intermediate.dense", "ffn.{}.output.dense", "ffn.{}.output.LayerNorm"),
    heads={**bert.HF.heads, WORD_HEAD_TABLE: "cls.predictions.dense.weight"},
    classes=class_names("MobileBert", pretraining="ForPreTraining"),
    defaults={
        "embedding_size": 128,
        "bottleneck_size": 128,
        "num_feedforward_networks": 4,
        "intermediate_size": 512,
        "hidden_act": "relu",
        "hidden_dropout_prob": 0.0,
    },
)
PADDLENLP = replace(
    HF,
    body=paddle_norms(HF.body),
    block_path="encoder.layers.{}",
    block={
        **paddle_norms(HF.block),
        **{part: f"attention.{part}" for part in ("query", "key", "value")},
        "attention_out": "attention.dense",
        "attention_norm": "attention.layer_norm",
    },
    early_ffn=(*HF.early_ffn[:2], "ffn.{}.output.layer_norm"),
    heads=paddle_norms(HF.heads),
    word_biases=("cls.predictions.decoder.bias",),
    decoder_is_transposed=True,
    classes={use: HF.classes[use] for use in ("body", "pretraining", "rows", "span")}
    | {"words": HF.classes["pretraining"]},
)


class MobileBert(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        for key, value in _PUBLISHED_FORM.items():
            require_value(settings, key, value)
        own = pick(settings, "embedding_size", "intra_bottleneck_size", "num_feedforward_networks")
        has_dense = settings.get("classifier_activation", peer == "hf")
        return super().read_config(settings, peer) | {
            **respelt(own, {"intra_bottleneck_size": "bottleneck_size"}),
            "pooler_act": "tanh" if has_dense else "identity",
        }

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        return super().write_config(config, peer, use) | {
            **_PUBLISHED_FORM,
            "embedding_size": config.embedding_size,
            "intra_bottleneck_size": config.bottleneck_size,
            "true_hidden_size": config.bottleneck_size,
            "num_feedforward_networks": config.num_feedforward_networks,
            "classifier_activation": config.pooler_act == "tanh",
        }

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        config, found = model.config, super().obstacles(model, peer)
        if model.has("pooler") and config.pooler_act not in ("tanh", "identity"):
            found.append(config.describe("pooler_act"))
        return found if config.bottleneck_size else [*found, "no bottleneck_size"]


FAMILY = MobileBert(
    "mobilebert",
    {"hf": HF, "paddlenlp": PADDLENLP},
    holds=("bottleneck_size", "embedding_size", "pooler_act"),
)

"""ALBERT: narrow tables with a projection after them, and usually one block that every layer shares."""

from dataclasses import replace

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Dialect, Peer, class_names, paddle_norms
from ernie_pt.model.settings import Settings, require_value
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import EMBEDDING_PROJECTION, PAIR_HEAD, POOLER, WORD_DENSE, WORD_NORM

HF = Dialect(
    prefix="albert",
    body={**bert.EMBEDDINGS, EMBEDDING_PROJECTION: "encoder.embedding_hidden_mapping_in", POOLER: "pooler"},
    block_path="encoder.albert_layer_groups.{}.albert_layers.0",
    block={
        "query": "attention.query",
        "key": "attention.key",
        "value": "attention.value",
        "attention_out": "attention.dense",
        "attention_norm": "attention.LayerNorm",
        "ffn_in": "ffn",
        "ffn_out": "ffn_output",
        "ffn_norm": "full_layer_layer_norm",
    },
    heads={
        WORD_DENSE: "predictions.dense",
        WORD_NORM: "predictions.LayerNorm",
        PAIR_HEAD: "sop_classifier.classifier",
    },
    word_biases=("predictions.bias", "predictions.decoder.bias"),
    decoders=("predictions.decoder.weight",),
    classes=class_names("Albert", pretraining="ForPreTraining"),
    task_layers=bert.HF.task_layers,
    defaults={"hidden_act": "gelu_new", "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
)
PADDLENLP = replace(
    HF,
    prefix="transformer",
    body=paddle_norms(HF.body),
    block=paddle_norms(HF.block),
    heads=paddle_norms(HF.heads),
    classes=class_names("Albert", pretraining="ForPretraining"),
    defaults={**HF.defaults, "hidden_act": "gelu", "head_norm_eps": 1e-5},
    caveats={
        "span": "PaddleNLP 2.8's ALBERT gives start logits for end logits. Call its qa_outputs yourself."
    },
)


class Albert(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
        require_value(settings, "num_hidden_groups", 1, values.get("num_hidden_layers"))
        values["embedding_size"] = settings.get("embedding_size", 128)
        values["share_layers"] = settings.get("num_hidden_groups", 1) == 1
        return values

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        settings = super().write_config(config, peer, use)
        if config.hidden_act == "gelu_tanh":
            settings["hidden_act"] = "gelu_new"  # PaddleNLP's ALBERT knows the name too
        settings |= {"embedding_size": config.embedding_size, "num_hidden_groups": config.block_count}
        return settings | {"bos_token_id": None, "eos_token_id": None}  # the defaults suit one vocabulary

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        found = super().obstacles(model, peer)
        return found if model.config.embedding_size else [*found, "no embedding_size"]


FAMILY = Albert("albert", {"hf": HF, "paddlenlp": PADDLENLP}, holds=("embedding_size", "share_layers"))

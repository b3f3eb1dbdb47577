"""BERT, whose names most other families vary."""

from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Dialect, Names, Peer, class_names, paddle_norms
from ernie_pt.model.settings import Settings, require_value
from ernie_pt.model.tensors import (
    CLASSIFIER,
    EMBEDDING_NORM,
    PAIR_HEAD,
    POOLER,
    POSITION_TABLE,
    SEGMENT_TABLE,
    WORD_DENSE,
    WORD_NORM,
    WORD_TABLE,
)

EMBEDDINGS: Names = {
    WORD_TABLE: "embeddings.word_embeddings.weight",
    POSITION_TABLE: "embeddings.position_embeddings.weight",
    SEGMENT_TABLE: "embeddings.token_type_embeddings.weight",
    EMBEDDING_NORM: "embeddings.LayerNorm",
}
HF = Dialect(
    prefix="bert",
    body={**EMBEDDINGS, POOLER: "pooler.dense"},
    block_path="encoder.layer.{}",
    block={
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "attention_out": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "ffn_in": "intermediate.dense",
        "ffn_out": "output.dense",
        "ffn_norm": "output.LayerNorm",
    },
    heads={
        WORD_DENSE: "cls.predictions.transform.dense",
        WORD_NORM: "cls.predictions.transform.LayerNorm",
        PAIR_HEAD: "cls.seq_relationship",
    },
    word_biases=("cls.predictions.bias", "cls.predictions.decoder.bias"),
    decoders=("cls.predictions.decoder.weight",),
    classes=class_names("Bert", pretraining="ForPreTraining", causal="LMHeadModel"),
    task_layers={"span": {CLASSIFIER: "qa_outputs"}},
)
PADDLENLP = Dialect(
    prefix="bert",
    body=paddle_norms(HF.body),
    block_path="encoder.layers.{}",
    block={
        "query": "self_attn.q_proj",
        "key": "self_attn.k_proj",
        "value": "self_attn.v_proj",
        "attention_out": "self_attn.out_proj",
        "attention_norm": "norm1",
        "ffn_in": "linear1",
        "ffn_out": "linear2",
        "ffn_norm": "norm2",
    },
    heads={
        WORD_DENSE: "cls.predictions.transform",
        WORD_NORM: "cls.predictions.layer_norm",
        PAIR_HEAD: "cls.seq_relationship",
    },
    word_biases=("cls.predictions.decoder_bias", "cls.predictions.decoder.bias"),
    decoders=("cls.predictions.decoder.weight", "cls.predictions.decoder_weight"),
    classes=class_names("Bert", pretraining="ForPretraining"),
    defaults={"type_vocab_size": 16},
)


class Bert(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
        if peer == "paddlenlp":
            require_value(settings, "pool_act", "tanh")
        return values


FAMILY = Bert("bert", {"hf": HF, "paddlenlp": PADDLENLP})

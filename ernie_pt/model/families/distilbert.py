"""DistilBERT: BERT without a segment table or a pair head. Only its classifier has a pooler."""

from dataclasses import replace

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Dialect, Names, Peer, class_names, paddle_norms
from ernie_pt.model.settings import Settings, respelt
from ernie_pt.model.tensors import POOLER, SEGMENT_TABLE, WORD_DENSE, WORD_NORM

_HF_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_ROW_HEAD: Names = {POOLER: "pre_classifier"}
HF = Dialect(
    prefix="distilbert",
    body={part: name for part, name in bert.EMBEDDINGS.items() if part != SEGMENT_TABLE},
    block_path="transformer.layer.{}",
    block={
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "attention_out": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "ffn_in": "ffn.lin1",
        "ffn_out": "ffn.lin2",
        "ffn_norm": "output_layer_norm",
    },
    heads={WORD_DENSE: "vocab_transform", WORD_NORM: "vocab_layer_norm"},
    word_biases=("vocab_projector.bias",),
    decoders=("vocab_projector.weight",),
    classes=class_names("DistilBert"),
    defaults={"has_pair_head": False, "intermediate_size": 3072},
    fixed={"type_vocab_size": 0, "pooler_act": "relu"},
    task_layers={**bert.HF.task_layers, "rows": _ROW_HEAD},
)
PADDLENLP = replace(
    HF,
    body=paddle_norms(HF.body),
    block_path=bert.PADDLENLP.block_path,
    block=bert.PADDLENLP.block,
    decoder_is_transposed=True,
    fixed={**HF.fixed, "hidden_act": "gelu"},  # the word head has no other
    task_layers={"rows": _ROW_HEAD},
)


class DistilBert(Family):
    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        # Both peers take either spelling, and neither reads an epsilon.
        return super().read_config(respelt(settings, _HF_KEYS), peer) | {"layer_norm_eps": 1e-12}

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        settings = super().write_config(config, peer, use)
        del settings["type_vocab_size"], settings["layer_norm_eps"]
        if peer != "hf":
            return settings
        return respelt(settings, {ours: theirs for theirs, ours in _HF_KEYS.items()})


FAMILY = DistilBert("distilbert", {"hf": HF, "paddlenlp": PADDLENLP})

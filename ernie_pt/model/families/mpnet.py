"""MPNet: RoBERTa without a segment table, and with one table of attention biases for all layers."""

from dataclasses import replace

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert, roberta
from ernie_pt.model.families.dialect import Peer, class_names, paddle_norms
from ernie_pt.model.settings import Settings, require_value
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import BIAS_TABLE, SEGMENT_TABLE

_BUCKETS, _PAD_ID = 32, 1
HF = replace(
    roberta.HF,
    prefix="mpnet",
    body={part: name for part, name in bert.HF.body.items() if part != SEGMENT_TABLE}
    | {BIAS_TABLE: "encoder.relative_attention_bias.weight"},
    block={
        **bert.HF.block,
        "query": "attention.attn.q",
        "key": "attention.attn.k",
        "value": "attention.attn.v",
        "attention_out": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    },
    classes=class_names("MPNet"),
    fixed={**roberta.HF.fixed, "rel_pos_size": _BUCKETS, "rel_pos_buckets": "mpnet", "type_vocab_size": 0},
)
PADDLENLP = replace(
    HF,
    body=paddle_norms(HF.body),
    block={
        "query": "attention.q",
        "key": "attention.k",
        "value": "attention.v",
        "attention_out": "attention.o",
        "attention_norm": "attention.layer_norm",
        "ffn_in": "ffn",
        "ffn_out": "ffn_output",
        "ffn_norm": "layer_norm",
    },
    word_biases=("lm_head.decoder_bias",),
    decoders=("lm_head.decoder_weight",),
    defaults={**HF.defaults, "layer_norm_eps": 1e-5, "max_position_embeddings": 514},
    task_layers=bert.HF.task_layers,
)


class MPNet(roberta.Roberta):
    """transformers counts its positions from a padding id of 1, whatever the config says."""

    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        require_value(settings, "relative_attention_num_buckets", _BUCKETS)
        require_value(settings, "pad_token_id", _PAD_ID)
        return super().read_config(settings, peer)

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        settings = super().write_config(config, peer, use)
        del settings["type_vocab_size"]
        return settings | {"relative_attention_num_buckets": _BUCKETS}

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        pad_id, found = model.config.pad_token_id, super().obstacles(model, peer)
        return found if pad_id == _PAD_ID else [*found, f"pad_token_id {pad_id}"]


FAMILY = MPNet("mpnet", {"hf": HF, "paddlenlp": PADDLENLP})

"""RoBERTa with a norm before each branch and after the last block. Only transformers has it."""

from dataclasses import replace

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer, class_names
from ernie_pt.model.settings import Settings, make_config, require_value
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import (
    CLASSIFIER,
    FINAL_NORM,
    POOLER,
    POSITION_TABLE,
    WORD_DENSE,
    WORD_NORM,
    Tensors,
    Weights,
)

HF = replace(
    bert.HF,
    prefix="roberta_prelayernorm",
    body={**bert.HF.body, FINAL_NORM: "LayerNorm"},
    block={**bert.HF.block, "attention_norm": "attention.LayerNorm", "ffn_norm": "intermediate.LayerNorm"},
    heads={WORD_DENSE: "lm_head.dense", WORD_NORM: "lm_head.layer_norm"},
    word_biases=("lm_head.bias", "lm_head.decoder.bias"),
    decoders=("lm_head.decoder.weight",),
    classes=class_names("RobertaPreLayerNorm", causal="ForCausalLM"),
    defaults={"pre_norm": True, "pad_token_id": 1},
    task_layers={
        **bert.HF.task_layers,
        "rows": {POOLER: "classifier.dense", CLASSIFIER: "classifier.out_proj"},
    },
)


class Roberta(Family):
    """RoBERTa's two rules: positions start after the padding id, and the word head always uses GELU."""

    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
        require_value(values, "hidden_act", "gelu")
        config = make_config(values)
        return values | {"max_position_embeddings": config.max_position_embeddings - _first_position(config)}

    def write_config(self, config: ErnieConfig, peer: Peer, use: str) -> Settings:
        return super().write_config(config, peer, use) | {
            "max_position_embeddings": config.max_position_embeddings + _first_position(config),
            "bos_token_id": None,  # the defaults suit one vocabulary
            "eos_token_id": None,
        }

    def read_tensors(self, tensors: Tensors, config: ErnieConfig, peer: Peer, tied: bool) -> Tensors:
        found = super().read_tensors(tensors, config, peer, tied)
        if POSITION_TABLE in found:
            found[POSITION_TABLE] = np.atleast_1d(found[POSITION_TABLE])[_first_position(config) :]
        return found

    def write_tensors(self, model: StoredModel, peer: Peer, use: str) -> Weights:
        table = np.pad(model.weights[POSITION_TABLE], ((_first_position(model.config), 0), (0, 0)))
        return super().write_tensors(
            replace(model, weights=model.weights | {POSITION_TABLE: table}), peer, use
        )

    def obstacles(self, model: StoredModel, peer: Peer) -> list[str]:
        config, found = model.config, super().obstacles(model, peer)
        if "pre_norm" in self.holds and not config.pre_norm:
            found.append("no pre_norm")
        if config.hidden_act != "gelu":
            found.append(f"hidden_act {config.hidden_act}")
        return found


def _first_position(config: ErnieConfig) -> int:
    return config.pad_token_id + 1


FAMILY = Roberta("roberta-prelayernorm", {"hf": HF}, holds=("pre_norm",))

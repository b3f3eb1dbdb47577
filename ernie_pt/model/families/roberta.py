"""RoBERTa and XLM-R: BERT's blocks, with positions that start after the padding id, and no pair head."""

from dataclasses import replace

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families import bert
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Names, Peer, class_names
from ernie_pt.model.settings import Settings, make_config
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import CLASSIFIER, POOLER, POSITION_TABLE, WORD_DENSE, WORD_NORM, Tensors, Weights

ROW_HEAD: Names = {POOLER: "classifier.dense", CLASSIFIER: "classifier.out_proj"}
HF = replace(
    bert.HF,
    prefix="roberta",
    heads={WORD_DENSE: "lm_head.dense", WORD_NORM: "lm_head.layer_norm"},
    word_biases=("lm_head.bias", "lm_head.decoder.bias"),
    decoders=("lm_head.decoder.weight",),
    classes=class_names("Roberta", causal="ForCausalLM"),
    defaults={"pad_token_id": 1, "has_pair_head": False},
    fixed={"hidden_act": "gelu"},  # the word head has no other
    task_layers={**bert.HF.task_layers, "rows": ROW_HEAD},
)
PADDLENLP = replace(
    HF,
    body=bert.PADDLENLP.body,
    block_path=bert.PADDLENLP.block_path,
    block=bert.PADDLENLP.block,
    classes=class_names("Roberta"),
    defaults={"type_vocab_size": 16, "has_pair_head": False},
    task_layers={"rows": ROW_HEAD},
)


class Roberta(Family):
    """A family whose first token reads the position table's row after the padding id."""

    def read_config(self, settings: Settings, peer: Peer) -> Settings:
        values = super().read_config(settings, peer)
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


def _first_position(config: ErnieConfig) -> int:
    return config.pad_token_id + 1


FAMILY = Roberta("roberta", {"hf": HF, "paddlenlp": PADDLENLP})
XLM_FAMILY = Roberta(
    "xlm-roberta", {"hf": replace(HF, classes=class_names("XLMRoberta", causal="ForCausalLM"))}
)

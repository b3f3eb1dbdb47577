"""RoBERTa with a norm before each branch and after the last block. Only transformers has it."""

from dataclasses import replace

from ernie_pt.model.families import roberta
from ernie_pt.model.families.dialect import class_names
from ernie_pt.model.tensors import FINAL_NORM

HF = replace(
    roberta.HF,
    prefix="roberta_prelayernorm",
    body={**roberta.HF.body, FINAL_NORM: "LayerNorm"},
    block={**roberta.HF.block, "attention_norm": "attention.LayerNorm", "ffn_norm": "intermediate.LayerNorm"},
    classes=class_names("RobertaPreLayerNorm", causal="ForCausalLM"),
    defaults={"pad_token_id": 1},
    fixed={"pre_norm": True, **roberta.HF.fixed},
)

FAMILY = roberta.Roberta("roberta-prelayernorm", {"hf": HF})

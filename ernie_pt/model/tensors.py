"""The names and shapes of a model's tensors. Names are upstream ERNIE's, and linear weights are [in, out]."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig

Shapes = dict[str, tuple[int, ...]]
Weights = dict[str, NDArray[np.float32]]
Tensors = dict[str, NDArray[Any]]
"""As a file stores them. bfloat16, which numpy lacks, is uint16, as in Paddle."""
Head = Literal["pooler", "pair head", "MLM head"]
"""A part that a stored model may lack, named as messages name it."""


@dataclass(frozen=True)
class Layer:
    """A linear map or a norm: a weight and a bias under one path."""

    path: str

    @property
    def weight(self) -> str:
        return f"{self.path}.weight"

    @property
    def bias(self) -> str:
        return f"{self.path}.bias"

    @property
    def tensors(self) -> tuple[str, str]:
        return self.weight, self.bias

    def shapes(self, *weight_shape: int) -> Shapes:
        return {self.weight: weight_shape, self.bias: weight_shape[-1:]}


class Block(NamedTuple):
    """The layers of one transformer block, in the order in which they are stored."""

    query: Layer
    key: Layer
    value: Layer
    attention_out: Layer
    attention_norm: Layer
    ffn_norm: Layer
    ffn_in: Layer
    ffn_out: Layer

    @property
    def tensors(self) -> list[str]:
        return [name for layer in self for name in layer.tensors]


WORD_TABLE = "word_emb.weight"
POSITION_TABLE = "pos_emb.weight"
SEGMENT_TABLE = "sent_emb.weight"
TASK_TABLE = "task_emb.weight"
TABLES = (WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, TASK_TABLE)
EMBEDDING_NORM = Layer("ln")
EMBEDDING_PROJECTION = Layer("emb_proj")
EMBEDDINGS = (*TABLES, *EMBEDDING_NORM.tensors, *EMBEDDING_PROJECTION.tensors)
"""Every tensor that may come before the first block."""

FINAL_NORM = Layer("final_ln")
POOLER = Layer("pooler")
PAIR_HEAD = Layer("pooler_heads.0.nsp")
WORD_DENSE = Layer("mlm")
WORD_NORM = Layer("mlm_ln")
WORD_BIAS = "mlm_bias"
HEADS: dict[Head, tuple[str, ...]] = {
    "pooler": POOLER.tensors,
    "pair head": PAIR_HEAD.tensors,
    "MLM head": (*WORD_DENSE.tensors, *WORD_NORM.tensors, WORD_BIAS),
}
CLASSIFIER = Layer("classifier")
"""A fine-tuned task's head, while it is exported with the encoder."""


def block(index: int) -> Block:
    """Name the layers of block `index`."""
    parts = ("attn.q", "attn.k", "attn.v", "attn.o", "ln1", "ln2", "ffn.i", "ffn.o")
    return Block(*(Layer(f"encoder_stack.block.{index}.{part}") for part in parts))


def has(weights: Container[str], head: Head) -> bool:
    """Tell whether `weights` holds all of `head`."""
    return all(name in weights for name in HEADS[head])


def encoder_shapes(config: ErnieConfig) -> Shapes:
    """List the tensors that every stored model of this config must have."""
    hidden, table = config.hidden_size, config.table_width
    keys = config.num_attention_heads * config.key_width
    values = config.num_attention_heads * config.value_width
    shapes: Shapes = {
        WORD_TABLE: (config.vocab_size, table),
        POSITION_TABLE: (config.max_position_embeddings, table),
    }
    if config.type_vocab_size:
        shapes[SEGMENT_TABLE] = (config.type_vocab_size, table)
    shapes |= EMBEDDING_NORM.shapes(table)
    if config.task_type_vocab_size:
        shapes[TASK_TABLE] = (config.task_type_vocab_size, table)
    if config.embedding_size:
        shapes |= EMBEDDING_PROJECTION.shapes(table, hidden)
    for each in map(block, range(config.block_count)):
        shapes |= each.query.shapes(hidden, keys) | each.key.shapes(hidden, keys)
        shapes |= each.value.shapes(hidden, values) | each.attention_out.shapes(values, hidden)
        shapes |= each.attention_norm.shapes(hidden) | each.ffn_norm.shapes(hidden)
        shapes |= each.ffn_in.shapes(hidden, config.ffn_width) | each.ffn_out.shapes(config.ffn_width, hidden)
    if config.pre_norm:
        shapes |= FINAL_NORM.shapes(hidden)
    return shapes


def head_shapes(config: ErnieConfig) -> dict[str, Shapes]:
    """List the tensors of each head that this config allows."""
    hidden, table = config.hidden_size, config.table_width
    words = WORD_DENSE.shapes(hidden, table) | WORD_NORM.shapes(table) | {WORD_BIAS: (config.vocab_size,)}
    heads = {}
    if config.has_pooler:
        heads["pooler"] = POOLER.shapes(hidden, hidden)
    if config.has_pooler and config.has_pair_head:
        heads["pair head"] = PAIR_HEAD.shapes(hidden, 2)
    return heads | {"MLM head": words}


def all_shapes(config: ErnieConfig) -> Shapes:
    """List the tensors of the encoder and of all its heads."""
    heads = {name: shape for head in head_shapes(config).values() for name, shape in head.items()}
    return encoder_shapes(config) | heads

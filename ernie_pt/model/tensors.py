"""The names and shapes of a model's tensors. Names are upstream ERNIE's, and linear weights are [in, out]."""

import re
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
    narrow: Layer
    """This and the rest are only in a bottleneck block."""
    narrow_norm: Layer
    narrow_qk: Layer
    narrow_qk_norm: Layer
    widen: Layer
    widen_norm: Layer


WORD_TABLE = "word_emb.weight"
POSITION_TABLE = "pos_emb.weight"
SEGMENT_TABLE = "sent_emb.weight"
TASK_TABLE = "task_emb.weight"
TABLES = (WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, TASK_TABLE)
EMBEDDING_NORM = Layer("ln")
EMBEDDING_PROJECTION = Layer("emb_proj")
BIAS_TABLE = "rel_pos_bias_emb.weight"
RELATIVE_TABLE = "rel_emb.weight"
RELATIVE_NORM = Layer("rel_ln")
CONVOLUTION = Layer("conv")
"""A linear map of the neighbouring tokens' embeddings, joined from left to right."""
CONVOLUTION_NORM = Layer("conv_ln")
LOOKUPS = (*TABLES, BIAS_TABLE, RELATIVE_TABLE)
"""The matrices that are read by row."""
EMBEDDINGS = (
    *LOOKUPS,
    *(*EMBEDDING_NORM.tensors, *EMBEDDING_PROJECTION.tensors),
    *(*RELATIVE_NORM.tensors, *CONVOLUTION.tensors, *CONVOLUTION_NORM.tensors),
)
"""Every tensor outside the blocks on which the first block's output may depend."""

FINAL_NORM = Layer("final_ln")
POOLER = Layer("pooler")
POOLER_NORM = Layer("pooler_ln")
PAIR_HEAD = Layer("pooler_heads.0.nsp")
WORD_DENSE = Layer("mlm")
WORD_NORM = Layer("mlm_ln")
WORD_BIAS = "mlm_bias"
WORD_HEAD_TABLE = "mlm_emb.weight"
"""The columns that a word head has beyond those of a narrower word table."""
HEADS: dict[Head, tuple[str, ...]] = {
    "pooler": (*POOLER.tensors, *POOLER_NORM.tensors),
    "pair head": PAIR_HEAD.tensors,
    "MLM head": (*WORD_DENSE.tensors, *WORD_NORM.tensors, WORD_BIAS, WORD_HEAD_TABLE),
}
"""Every tensor that each head may have."""
CLASSIFIER = Layer("classifier")
"""A fine-tuned task's head, while it is exported with the encoder."""


_BLOCK_PATHS = ("attn.q", "attn.k", "attn.v", "attn.o", "ln1", "ln2", "ffn.i", "ffn.o")
_BOTTLENECK_PATHS = ("narrow", "narrow_ln", "narrow_qk", "narrow_qk_ln", "widen", "widen_ln")
_IN_BLOCK = re.compile(r"encoder_stack\.block\.(\d+)\.")


def block(index: int) -> Block:
    """Name the layers of block `index`."""
    return Block(*(Layer(f"encoder_stack.block.{index}.{part}") for part in _BLOCK_PATHS + _BOTTLENECK_PATHS))


def early_ffn(index: int, number: int) -> tuple[Layer, Layer, Layer]:
    """Name the two maps and the norm of a feed-forward layer that comes before the last of block `index`."""
    path = f"encoder_stack.block.{index}.early"
    return Layer(f"{path}_ffn.{number}.i"), Layer(f"{path}_ffn.{number}.o"), Layer(f"{path}_ln.{number}")


def block_of(name: str) -> int | None:
    """Find the number of the block that holds a tensor, if one does."""
    match = _IN_BLOCK.match(name)
    return int(match[1]) if match else None


def in_block(name: str, index: int) -> str:
    """Name the like of a block's tensor in block `index`."""
    return _IN_BLOCK.sub(f"encoder_stack.block.{index}.", name)


def encoder_shapes(config: ErnieConfig) -> Shapes:
    """List the tensors that every stored model of this config must have."""
    shapes = _embedding_shapes(config)
    for index in range(config.block_count):
        shapes |= _block_shapes(config, index)
    if config.pre_norm:
        shapes |= FINAL_NORM.shapes(config.hidden_size)
    return _biases_if_any(shapes, config)


def _embedding_shapes(config: ErnieConfig) -> Shapes:
    hidden, width = config.hidden_size, config.input_width
    shapes: Shapes = {WORD_TABLE: (config.vocab_size, config.table_width)}
    if config.has_position_table:
        shapes[POSITION_TABLE] = (config.max_position_embeddings, width)
    if config.type_vocab_size:
        shapes[SEGMENT_TABLE] = (config.type_vocab_size, width)
    shapes |= EMBEDDING_NORM.shapes(width)
    if config.task_type_vocab_size:
        shapes[TASK_TABLE] = (config.task_type_vocab_size, width)
    if config.embedding_size:
        shapes |= EMBEDDING_PROJECTION.shapes(config.table_width * (3 if config.trigram_input else 1), hidden)
    if config.rel_pos_size:
        shapes[BIAS_TABLE] = (config.rel_pos_size, config.num_attention_heads)
    if config.disentangled_span:
        shapes |= {RELATIVE_TABLE: (2 * config.disentangled_span, hidden), **RELATIVE_NORM.shapes(hidden)}
    if config.conv_kernel_size:
        shapes |= CONVOLUTION.shapes(config.conv_kernel_size * hidden, hidden) | CONVOLUTION_NORM.shapes(
            hidden
        )
    return shapes


def _block_shapes(config: ErnieConfig, index: int) -> Shapes:
    hidden, inner, ffn, each = config.hidden_size, config.inner_width, config.ffn_width, block(index)
    keys = config.num_attention_heads * config.key_width
    values = config.num_attention_heads * config.value_width
    shapes = each.query.shapes(inner, keys) | each.key.shapes(inner, keys)
    shapes |= each.value.shapes(hidden, values) | each.attention_out.shapes(values, inner)
    if index or not config.skip_first_norm:
        shapes |= each.attention_norm.shapes(inner)
    shapes |= each.ffn_norm.shapes(inner)
    shapes |= each.ffn_in.shapes(inner, 2 * ffn if config.gated_ffn else ffn) | each.ffn_out.shapes(
        ffn, inner
    )
    if config.bottleneck_size:
        shapes |= each.narrow.shapes(hidden, inner) | each.narrow_norm.shapes(inner)
        shapes |= each.narrow_qk.shapes(hidden, inner) | each.narrow_qk_norm.shapes(inner)
        shapes |= each.widen.shapes(inner, hidden) | each.widen_norm.shapes(hidden)
    for number in range(config.num_feedforward_networks - 1):
        first, second, norm = early_ffn(index, number)
        shapes |= first.shapes(inner, ffn) | second.shapes(ffn, inner) | norm.shapes(inner)
    return shapes


def head_shapes(config: ErnieConfig) -> dict[str, Shapes]:
    """List the tensors of each head that this config allows."""
    hidden, width, heads = config.hidden_size, config.input_width, {}
    if config.has_pooler:
        pooler = {} if config.pooler_act == "identity" else POOLER.shapes(hidden, hidden)
        pooler |= POOLER_NORM.shapes(hidden) if config.pooler_norm else {}
        heads["pooler"] = _biases_if_any(pooler, config)
    if config.has_pooler and config.has_pair_head:
        heads["pair head"] = PAIR_HEAD.shapes(hidden, 2)
    words = WORD_DENSE.shapes(hidden, width) | WORD_NORM.shapes(width) | {WORD_BIAS: (config.vocab_size,)}
    if width > config.table_width:
        words[WORD_HEAD_TABLE] = (config.vocab_size, width - config.table_width)
    return heads | {"MLM head": _biases_if_any(words, config)}


def _biases_if_any(shapes: Shapes, config: ErnieConfig) -> Shapes:
    return {name: shape for name, shape in shapes.items() if config.use_bias or not name.endswith(".bias")}


def all_shapes(config: ErnieConfig) -> Shapes:
    """List the tensors of the encoder and of all its heads."""
    heads = {name: shape for head in head_shapes(config).values() for name, shape in head.items()}
    return encoder_shapes(config) | heads

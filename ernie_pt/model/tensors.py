"""The tensors that a config calls for, under upstream's names. Linear weights are [in, out]. No Paddle."""

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig

Shapes = dict[str, tuple[int, ...]]
Weights = dict[str, NDArray[np.float32]]

PAIR_HEAD = "pooler_heads.0.nsp"
TABLES = ("word_emb.weight", "pos_emb.weight", "sent_emb.weight", "task_emb.weight")


def block_name(index: int) -> str:
    return f"encoder_stack.block.{index}"


def encoder_shapes(config: ErnieConfig) -> Shapes:
    """The tensors without which a model is no use."""
    hidden, table = config.hidden_size, config.table_width
    keys = config.num_attention_heads * config.key_width
    values = config.num_attention_heads * config.value_width
    shapes: Shapes = {
        "word_emb.weight": (config.vocab_size, table),
        "pos_emb.weight": (config.max_position_embeddings, table),
        "sent_emb.weight": (config.type_vocab_size, table),
        **_layer("ln", table),
    }
    if config.task_type_vocab_size:
        shapes["task_emb.weight"] = (config.task_type_vocab_size, table)
    if config.embedding_size:
        shapes |= _layer("emb_proj", table, hidden)
    for block in map(block_name, range(config.block_count)):
        shapes |= _layer(f"{block}.attn.q", hidden, keys) | _layer(f"{block}.attn.k", hidden, keys)
        shapes |= _layer(f"{block}.attn.v", hidden, values) | _layer(f"{block}.attn.o", values, hidden)
        shapes |= _layer(f"{block}.ln1", hidden) | _layer(f"{block}.ln2", hidden)
        shapes |= _layer(f"{block}.ffn.i", hidden, config.ffn_width)
        shapes |= _layer(f"{block}.ffn.o", config.ffn_width, hidden)
    if config.pre_norm:
        shapes |= _layer("final_ln", hidden)
    return shapes


def head_shapes(config: ErnieConfig) -> dict[str, Shapes]:
    """The parts that a stored model may lack, each of which can be started fresh."""
    hidden, table = config.hidden_size, config.table_width
    words = _layer("mlm", hidden, table) | _layer("mlm_ln", table) | {"mlm_bias": (config.vocab_size,)}
    if not config.has_pooler:
        return {"MLM head": words}
    return {
        "pooler": _layer("pooler", hidden, hidden),
        "pair head": _layer(PAIR_HEAD, hidden, 2),
        "MLM head": words,
    }


def all_shapes(config: ErnieConfig) -> Shapes:
    heads = {name: shape for head in head_shapes(config).values() for name, shape in head.items()}
    return encoder_shapes(config) | heads


def _layer(name: str, *shape: int) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}

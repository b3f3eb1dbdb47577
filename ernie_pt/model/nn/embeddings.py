"""The embeddings: from ids to the first block's input.

Their layers are attributes of the model itself and not of a sublayer, because a parameter's path is its name
in the weights file.
"""

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.errors import InputError
from ernie_pt.kernels.operators import Operators
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.layers import NoNorm, Norm, dense, table
from ernie_pt.model.nn.layout import Layout, with_neighbours

_TRIGRAM = (1, 0, -1)  # MobileBERT's order: the next word, the token's own, and the one before


def add_layers(model: nn.Layer, config: ErnieConfig) -> None:
    """Give `model` its tables, their norm and, if they are factorised, their projection."""
    width = config.input_width
    model.word_emb = table(config.vocab_size, config.table_width)
    if config.has_position_table:
        model.pos_emb = table(config.max_position_embeddings, width)
    if config.type_vocab_size:
        model.sent_emb = table(config.type_vocab_size, width)
    if config.task_type_vocab_size:
        model.task_emb = table(config.task_type_vocab_size, width)
    model.ln = NoNorm(width) if config.bottleneck_size else Norm(width, config)
    if config.embedding_size:
        inputs = config.embedding_size * (len(_TRIGRAM) if config.trigram_input else 1)
        model.emb_proj = dense(inputs, config.hidden_size, config.use_bias)


def check_ids(
    config: ErnieConfig,
    token_ids: NDArray[np.int64],
    type_ids: NDArray[np.int64],
    positions: NDArray[np.int64],
) -> None:
    """Refuse an id outside its table. A GPU does not check its lookups, and would read rubbish."""
    for ids, limit in (
        (token_ids, "vocab_size"),
        (type_ids, "type_vocab_size"),
        (positions, "max_position_embeddings"),
    ):
        size = getattr(config, limit)
        if size and (ids.min() < 0 or ids.max() >= size):
            found = ids.min() if ids.min() < 0 else ids.max()
            raise InputError(f"The input needs row {found} of a table, but the model's {limit} is {size}.")


def known_segments(config: ErnieConfig, type_ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Read a pair as one segment, if the model has no second."""
    return np.minimum(type_ids, max(config.type_vocab_size - 1, 0))


def embed(
    model: nn.Layer,
    words: Tensor,
    types: Tensor,
    positions: Tensor,
    ops: Operators,
    *,
    layout: Layout | None = None,
    borrowed: nn.Layer | None = None,
    is_tied: bool = False,
) -> Tensor:
    """Sum the tables' rows, then normalise, drop out and project. Ids have any shape.

    Without a `layout`, a row ends where `positions` do not go on by one. The word and position tables of the
    model `borrowed` are added to the model's own, and get no gradient. `is_tied` promises that the word
    head is trained in the same pass.
    """
    config = model.config
    x = ops.tied_lookup(model.word_emb.weight, words) if is_tied else model.word_emb(words)
    offset = None if borrowed is None else borrowed.word_emb(words).detach()
    if config.trigram_input:
        x, offset = x if offset is None else x + offset, None
        x = _project(model, with_neighbours(x, layout.places() if layout else positions, _TRIGRAM), ops)
    if config.has_position_table:
        x = x + model.pos_emb(positions)
        if borrowed is not None:
            rows = borrowed.pos_emb(positions).detach()
            offset = rows if offset is None else offset + rows
    if config.type_vocab_size:
        x = x + model.sent_emb(types)
    if offset is not None:
        x = x + offset
    if config.task_type_vocab_size:
        x = x + model.task_emb.weight[config.task_id]
    x = ops.dropout(model.ln.on(x, ops), config.hidden_dropout_prob if model.training else 0.0)
    return _project(model, x, ops) if config.embedding_size and not config.trigram_input else x


def _project(model: nn.Layer, x: Tensor, ops: Operators) -> Tensor:
    # Pre-norm blocks add to this in its own type, and half precision would lose their small changes.
    return ops.linear(x, model.emb_proj.weight, model.emb_proj.bias).astype("float32")

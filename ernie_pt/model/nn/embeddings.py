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
from ernie_pt.model.nn.encoder import dense


def add_layers(model: nn.Layer, config: ErnieConfig) -> None:
    """Give `model` its tables, their norm and, if they are factorised, their projection."""
    width = config.table_width
    model.word_emb = _table(config.vocab_size, width)
    model.pos_emb = _table(config.max_position_embeddings, width)
    if config.type_vocab_size:
        model.sent_emb = _table(config.type_vocab_size, width)
    if config.task_type_vocab_size:
        model.task_emb = _table(config.task_type_vocab_size, width)
    model.ln = nn.LayerNorm(width, epsilon=config.layer_norm_eps)
    if config.embedding_size:
        model.emb_proj = dense(width, config.hidden_size)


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
    offset: Tensor | None = None,
) -> Tensor:
    """Sum the tables' rows and any `offset`, then normalise, drop out and project. Ids have any shape."""
    config = model.config
    x = model.word_emb(words) + model.pos_emb(positions)
    if config.type_vocab_size:
        x = x + model.sent_emb(types)
    if offset is not None:
        x = x + offset
    if config.task_type_vocab_size:
        x = x + model.task_emb.weight[config.task_id]
    x = ops.layer_norm(x, model.ln.weight, model.ln.bias, config.layer_norm_eps)
    x = ops.dropout(x, config.hidden_dropout_prob if model.training else 0.0)
    if not config.embedding_size:
        return x
    # Pre-norm blocks add to this in its own type, and half precision would lose their small changes.
    return ops.linear(x, model.emb_proj.weight, model.emb_proj.bias).astype("float32")


def _table(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding(rows, width, weight_attr=nn.initializer.Constant())

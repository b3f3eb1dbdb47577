"""The encoder with its word head, tied to the word table, and its pair head."""

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ernie_pt.errors import InputError
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.word_head import WordHead
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.ernie import ErnieModel, as_tensor
from ernie_pt.model.nn.layers import Norm, dense, table


class ErnieModelForPretraining(ErnieModel):
    def _add_layers(self, config: ErnieConfig) -> None:
        super()._add_layers(config)
        if config.has_pooler and config.has_pair_head:
            self.pooler_heads = nn.LayerList([nn.LayerDict({"nsp": dense(config.hidden_size, 2)})])
        self.mlm = dense(config.hidden_size, config.input_width, config.use_bias)
        self.mlm_ln = Norm(config.input_width, config, config.head_epsilon)
        self.mlm_bias = self.create_parameter([config.vocab_size], is_bias=True)
        if config.trigram_input:
            self.mlm_emb = table(config.vocab_size, config.input_width - config.table_width)

    def word_vectors(self, ids: Tensor | None = None) -> Tensor:
        """Give the rows by which the word head scores the words `ids`, or else every word."""
        tables = [self.word_emb, self.mlm_emb] if self.config.trigram_input else [self.word_emb]
        parts = [each.weight if ids is None else F.embedding(ids, each.weight) for each in tables]
        return paddle.concat(parts, axis=-1) if len(parts) > 1 else parts[0]

    def word_logits(self, states: Tensor) -> Tensor:
        """Score every word, from [..., hidden] to [..., vocabulary]."""
        return ACTIVE.linear(*word_head(self, states), transposed=True)

    def pair_logits(self, pooled: Tensor) -> Tensor:
        """Score each row's order, as [rows, 2]. Column `config.in_order_label` means "in order"."""
        if not self.config.has_pooler:
            raise InputError("This model has no pooler, so it has no pair head.")
        if not self.config.has_pair_head:
            raise InputError("This model has no pair head. Load it with has_pair_head=True to add one.")
        return self.pooler_heads[0]["nsp"](pooled)

    def forward(  # type: ignore[override]
        self, *inputs: Any, labels: Tensor, mlm_pos: Tensor, nsp_labels: Tensor, **options: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Compute the total, MLM and pair mean losses, as upstream does.

        `mlm_pos` holds the (row, column) of each label.
        """
        pooled, encoded, *_ = super().forward(*inputs, **options)
        pair_loss = F.cross_entropy(self.pair_logits(pooled), as_tensor(nsp_labels).flatten())
        mlm_loss = paddle.zeros([])
        if len(labels):
            head = word_head(self, paddle.gather_nd(encoded, as_tensor(mlm_pos)))
            mlm_loss = ACTIVE.word_losses(head, as_tensor(labels).flatten()).hard.mean()
        return mlm_loss + pair_loss, mlm_loss, pair_loss


def word_head(model: ErnieModelForPretraining, states: Tensor) -> WordHead:
    """Give the factors of the logits of every word at these states."""
    return WordHead(word_queries(model, states), model.word_vectors(), model.mlm_bias)


def word_queries(model: ErnieModelForPretraining, states: Tensor) -> Tensor:
    """Run the word head up to its product with the word table."""
    x = ACTIVE.linear_activation(states, model.mlm.weight, model.mlm.bias, model.config.hidden_act)
    return model.mlm_ln.on(x, ACTIVE)

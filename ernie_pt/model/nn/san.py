"""MT-DNN's stochastic answer network: a head that reads a premise several times, led by the hypothesis."""

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, Sequences
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.nn.layers import dense

_LEAST_SHARE = 1e-30


class SanHead(nn.Layer):
    """Its parameters are named as in `san_shapes`, beside the classifier's `weight` and `bias`."""

    def __init__(self, head: TaskHead, turn_dropout: float) -> None:
        super().__init__()
        width = len(head.weight) // 4
        self.weight = self.create_parameter(head.weight.shape, default_initializer=nn.initializer.Constant())
        self.bias = self.create_parameter(head.bias.shape, is_bias=True)
        self.summary, self.query, self.gru = dense(width, 1), dense(width, width), nn.GRUCell(width, width)
        values = {"weight": head.weight, "bias": head.bias, **head.san}
        for name, parameter in self.named_parameters():
            parameter.set_value(values[name])
        self._turns, self._turn_dropout = head.settings["san_turns"], turn_dropout
        self._uses_last_turn = head.settings.get("san_last_turn", False)

    def forward(
        self, states: Tensor, rows: Sequences, premise_lengths: NDArray[np.int64], dropout: float
    ) -> Tensor:
        """Compute each row's logits from its last states, of which the first ones are the premise's."""
        states = rows.pad(states.astype("float32"))
        in_premise = np.arange(rows.longest) < premise_lengths[:, None]
        premise, hypothesis = (
            upload(mask.astype(np.float32)) for mask in (in_premise, rows.is_real & ~in_premise)
        )
        dropped = _dropout_by_row(states, dropout)
        state, logits = _attend(self.summary(dropped).squeeze(-1), dropped, hypothesis), []
        for turn in range(self._turns):
            query = self.query(reference.dropout(state, dropout))
            read = _attend((_dropout_by_row(states, dropout) * query[:, None]).sum(axis=-1), states, premise)
            joined = paddle.concat([read, state, (read - state).abs(), read * state], axis=-1)
            logits.append(F.linear(reference.dropout(joined, dropout), self.weight, self.bias))
            if turn + 1 < self._turns:
                state = self.gru(read, reference.dropout(state, dropout))[0].astype("float32")
        return logits[-1] if self._uses_last_turn else self._log_of_mean(paddle.stack(logits, axis=1))

    def _log_of_mean(self, logits: Tensor) -> Tensor:
        """Average the probabilities of [rows, turns, classes]. Training drops turns, but never all."""
        shares = paddle.full([*logits.shape[:2], 1], 1 / self._turns)
        if self.training and self._turn_dropout:
            spared = F.one_hot(paddle.randint(0, self._turns, logits.shape[:1]), self._turns).unsqueeze(-1)
            kept = paddle.maximum((paddle.rand(shares.shape) >= self._turn_dropout).astype("float32"), spared)
            shares = (shares * kept / (1 - self._turn_dropout)).clip(min=_LEAST_SHARE)
        return paddle.logsumexp(F.log_softmax(logits.astype("float32")) + shares.log(), axis=1)


def _attend(scores: Tensor, states: Tensor, mask: Tensor) -> Tensor:
    """Average each row's states under `mask` by the softmax of their scores. An empty text gives zeros."""
    weights = F.softmax(scores.astype("float32") * mask + (1 - mask) * HIDDEN_KEY_BIAS) * mask
    return (weights.unsqueeze(-1) * states).sum(axis=1)


def _dropout_by_row(states: Tensor, rate: float) -> Tensor:
    """Drop the same dimensions at every position of a row."""
    return (
        states * reference.dropout(paddle.ones([len(states), 1, states.shape[2]]), rate) if rate else states
    )

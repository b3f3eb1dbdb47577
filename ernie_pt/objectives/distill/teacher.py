"""The frozen teacher. It is no Paddle layer, so `train()`, checkpoints and reducers never reach it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference.word_head import WordHead
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.embeddings import known_segments
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.layout import Layout
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining, word_head


class Ids(Protocol):
    """Any batch whose rows are laid end to end."""

    @property
    def token_ids(self) -> NDArray[np.int64]: ...

    @property
    def type_ids(self) -> NDArray[np.int64]: ...


class LayerOutput(NamedTuple):
    """A block's states, and its joined queries, keys and values."""

    states: Tensor
    qkv: Tensor


def run_layers(
    model: ErnieModel, batch: Ids, rows: Sequences, wanted: Sequence[int], is_tied: bool = False
) -> list[LayerOutput]:
    """Return the outputs of the layers `wanted`, which rise. No layer above the last of them runs."""
    x = model.embed(batch.token_ids, _segments(model, batch), rows.positions, is_tied=is_tied)
    layers = zip(range(wanted[-1] + 1), model.encoder_stack.layers(x, Layout.flat(rows)), strict=False)
    return [LayerOutput(*output) for index, output in layers if index in wanted]


def final_states(model: ErnieModel, last: LayerOutput, read: NDArray[np.int64]) -> Tensor:
    """Turn the last layer's output into the states that heads take, at the tokens `read`."""
    return model.finish(paddle.gather(last.states, upload(read)))


def _segments(model: ErnieModel, batch: Ids) -> NDArray[np.int64]:
    return known_segments(model.config, batch.type_ids)


class Teacher:
    def __init__(self, model: ErnieModelForPretraining, has_word_head: bool) -> None:
        self.model, self.has_word_head = model, has_word_head
        model.eval()
        for parameter in model.parameters():
            parameter.trainable = False

    @paddle.no_grad()
    def teach(
        self, batch: Ids, rows: Sequences, layers: Sequence[int], targets: NDArray[np.int64] | None = None
    ) -> tuple[list[LayerOutput], WordHead | None]:
        """Return the outputs of `layers`, and the word head at the tokens `targets` if there are any."""
        model = self.model
        if targets is None or not len(targets):
            return run_layers(model, batch, rows, layers) if layers else [], None
        if not layers:
            return [], word_head(model, model.encode(batch.token_ids, _segments(model, batch), rows, targets))
        outputs = run_layers(model, batch, rows, [*layers, model.config.num_hidden_layers - 1])
        return outputs[: len(layers)], word_head(model, final_states(model, outputs[-1], targets))

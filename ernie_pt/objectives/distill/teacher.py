"""The frozen teacher. It is no Paddle layer, so `train()`, checkpoints and reducers never reach it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.encoder import Layout
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from propeller_data.batch import Batch


class LayerOutput(NamedTuple):
    states: Tensor
    qkv: Tensor


def run_layers(model: ErnieModel, batch: Batch, rows: Sequences, wanted: Sequence[int]) -> list[LayerOutput]:
    """The outputs of the layers `wanted`, which rise. No layer above the last of them runs."""
    x = model.embed(batch.token_ids, _segments(model, batch), rows.positions)
    layers = zip(range(wanted[-1] + 1), model.encoder_stack.layers(x, Layout.flat(rows)), strict=False)
    return [LayerOutput(*output) for index, output in layers if index in wanted]


def final_states(model: ErnieModel, last: LayerOutput, read: NDArray[np.int64]) -> Tensor:
    """What the heads take, at the tokens `read`, from the last layer's output."""
    return model.finish(paddle.gather(last.states, upload(read)))


def _segments(model: ErnieModel, batch: Batch) -> NDArray[np.int64]:
    # A teacher with one segment type reads a pair as one text.
    return np.minimum(batch.type_ids, model.config.type_vocab_size - 1)


class Teacher:
    def __init__(self, model: ErnieModelForPretraining, has_word_head: bool) -> None:
        self.model, self.has_word_head = model, has_word_head
        model.eval()
        for parameter in model.parameters():
            parameter.trainable = False

    @paddle.no_grad()
    def teach(
        self, batch: Batch, rows: Sequences, layers: Sequence[int], words: bool
    ) -> tuple[list[LayerOutput], Tensor | None]:
        """The outputs of `layers`, and if `words` the logits at the batch's targets."""
        model, targets = self.model, batch.target_positions
        if not words or not len(targets):
            return run_layers(model, batch, rows, layers) if layers else [], None
        if not layers:
            return [], model.word_logits(
                model.encode(batch.token_ids, _segments(model, batch), rows, targets)
            )
        outputs = run_layers(model, batch, rows, [*layers, model.config.num_hidden_layers - 1])
        return outputs[: len(layers)], model.word_logits(final_states(model, outputs[-1], targets))

"""Measures how much each layer, head and feed-forward neuron of an encoder matters on a sample."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.cutting import Importance, Values
from ernie_pt.model.nn.embeddings import known_segments
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.layout import Layout

Outputs = Callable[[Any, Tensor, Sequences], Tensor]
"""From a batch, its embedded tokens and its rows to the outputs that a cut should keep."""


def measure_importance(
    encoder: ErnieModel, batches: Sequence[Any], outputs: Outputs, seed: int
) -> Importance:
    """Score a layer by how far it turns the states, and a unit by the outputs' first-order change without it.

    That needs no labels: the gradient is that of a random projection of the outputs.
    """
    random, found = np.random.default_rng(seed), []
    for batch in batches:
        rows = Sequences(batch.lengths)
        types = known_segments(encoder.config, batch.type_ids)
        embedded = encoder.embed(batch.token_ids, types, rows.positions).detach()
        turns = _turns(encoder, embedded, rows)
        embedded.stop_gradient = False
        with ExitStack() as hooks:
            mixed, activations = _record_units(encoder, hooks)
            result = outputs(batch, embedded, rows)
        direction = paddle.to_tensor(random.standard_normal(result.shape, np.float32))
        gradients = paddle.grad((result * direction).sum(), [*mixed, *activations])
        heads, mean_values = _scores(mixed, gradients[: len(mixed)], encoder.config.value_width)
        neurons, mean_activations = _scores(activations, gradients[len(mixed) :], 1)
        found.append((turns, heads, neurons, mean_values, mean_activations))
    return Importance(*(np.mean(each, axis=0) for each in zip(*found, strict=True)))


@paddle.no_grad()
def _turns(encoder: ErnieModel, embedded: Tensor, rows: Sequences) -> Values:
    """Give each layer's mean of 1 - cosine between its input and its output, less what all tokens share."""
    layers = encoder.encoder_stack.layers(embedded, Layout.flat(rows))
    states = np.stack([embedded.numpy(), *(each.numpy() for each, _ in layers)])
    states -= states.mean(axis=1, keepdims=True)
    states /= np.maximum(np.linalg.norm(states, axis=-1, keepdims=True), 1e-12)
    return 1 - (states[1:] * states[:-1]).sum(axis=-1).mean(axis=1)


def _record_units(encoder: ErnieModel, until: ExitStack) -> tuple[list[Tensor], list[Tensor]]:
    """Collect the outputs of each layer's heads and of its neurons, as the layers run."""
    mixed: list[Tensor] = []
    activations: list[Tensor] = []
    for each in encoder.encoder_stack.block:
        until.callback(each.attn.register_forward_post_hook(lambda *call: mixed.append(call[2][0])).remove)
        until.callback(each.ffn.register_forward_post_hook(lambda *call: activations.append(call[2])).remove)
    return mixed, activations


def _scores(outputs: Sequence[Tensor], gradients: Sequence[Tensor], width: int) -> tuple[Values, Values]:
    """Sum the squared effect of holding each unit of `width` columns at its mean. Give the means too."""
    scores, means = [], []
    for output, gradient in zip(outputs, gradients, strict=True):
        values = output.numpy()
        means.append(values.mean(axis=0))
        effects = ((values - means[-1]) * gradient.numpy()).reshape(len(values), -1, width).sum(axis=-1)
        scores.append(np.square(effects, dtype=np.float64).sum(axis=0))
    return np.stack(scores), np.stack(means)

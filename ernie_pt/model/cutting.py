"""Cuts a model down to its most important layers, heads and feed-forward neurons."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_pt.errors import InputError
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.flops import encoder_flops
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.surgery import with_layers
from ernie_pt.model.tensors import BIAS_TABLE, Layer, Weights, block

Values = NDArray[np.floating]
Numbers = NDArray[np.intp]
_WIDTH_STEPS = 96  # 32 neurons at a time in BERT-base, which suits the matmuls


@dataclass(frozen=True)
class Importance:
    """What a sample showed. Each array has a row for each layer."""

    layers: Values
    heads: Values
    neurons: Values
    mean_values: Values
    mean_activations: Values
    """The mean outputs of the heads and of the neurons, which stand in for those that are cut."""

    @classmethod
    def equal(cls, config: ErnieConfig) -> "Importance":
        """Rank nothing above anything else, for a cut of which only the shape matters."""
        heads, depth = config.num_attention_heads, config.num_hidden_layers
        widths = (heads, config.ffn_width, heads * config.value_width, config.ffn_width)
        return cls(np.zeros(depth), *(np.zeros((depth, width)) for width in widths))


def smaller_shape(config: ErnieConfig, speedup: float, lengths: ArrayLike) -> ErnieConfig:
    """Choose a shape with at most 1 / `speedup` of the FLOPs on rows of these lengths.

    Depth and width share the cut about equally, and heads go only once half the neurons have.
    """
    allowed, count = encoder_flops(config, lengths) / speedup, config.num_attention_heads
    step = max(config.ffn_width // _WIDTH_STEPS, 1)
    for depth in range(math.ceil(config.num_hidden_layers / math.sqrt(speedup)), 0, -1):
        for heads in (each for each in range(count, 0, -1) if config.hidden_size % each == 0):
            widths = range(config.ffn_width, max(config.ffn_width * heads // count // 2, 1) - 1, -step)[::-1]
            shapes = [_shape(config, depth, heads, width) for width in widths]
            if fitting := bisect_right(shapes, allowed, key=lambda each: encoder_flops(each, lengths)):
                return shapes[fitting - 1]
    most = encoder_flops(config, lengths) / encoder_flops(shapes[0], lengths)
    raise InputError(f"--speedup is {speedup:g}, but this model cannot be cut by more than {int(most)}.")


def _shape(config: ErnieConfig, depth: int, heads: int, neurons: int) -> ErnieConfig:
    config = replace(config, num_hidden_layers=depth, local_layers=())
    if config.bottleneck_size:  # its blocks are thin already
        return config
    if heads < config.num_attention_heads:
        widths = config.key_width, config.value_width
        config = replace(config, query_hidden_size_per_head=widths[0], value_hidden_size_per_head=widths[1])
    return replace(config, num_attention_heads=heads, intermediate_size=neurons)


def choose_layers(importance: Values, count: int) -> list[int]:
    """Keep the first layer, which reads the embeddings, and the most important of the others."""
    return [0, *(_best(importance[1:], count - 1) + 1).tolist()]


def layer_goals(layers: Sequence[int], teacher_depth: int) -> list[int]:
    """Give the teacher layer that each kept layer must now reach: the last before the next kept one."""
    return [following - 1 for following in (*layers[1:], teacher_depth)]


def spread_layers(teacher_depth: int, depth: int) -> list[int]:
    """Give each layer of another model a teacher layer to reach, evenly spaced up to the last."""
    return [math.ceil((layer + 1) * teacher_depth / depth) - 1 for layer in range(depth)]


def cut(model: StoredModel, shape: ErnieConfig, layers: Sequence[int], importance: Importance) -> StoredModel:
    """Keep `layers`, and in each as many heads and neurons as `shape` has."""
    old, kept = model.config, with_layers(model, layers)
    config, weights = replace(shape, local_layers=kept.config.local_layers), dict(kept.weights)
    if old.bottleneck_size:
        return kept
    for index, goal in enumerate(layer_goals(layers, old.num_hidden_layers)[: config.block_count]):
        own, uses = block(index), list(layers if old.share_layers else layers[index : index + 1])
        heads, _ = _kept_heads(shape, layers, index, importance)
        neurons = _best(importance.neurons[uses].sum(axis=0), shape.ffn_width)
        keys, values = _columns(heads, old.key_width), _columns(heads, old.value_width)
        widened = np.concatenate([neurons, neurons + old.ffn_width]) if old.gated_ffn else neurons
        for layer, columns in (
            (own.query, keys),
            (own.key, keys),
            (own.value, values),
            (own.ffn_in, widened),
        ):
            weights |= {name: weights[name][..., columns] for name in layer.tensors if name in weights}
        _keep_inputs(weights, own.attention_out, values, importance.mean_values[uses].mean(axis=0))
        _keep_inputs(weights, own.ffn_out, neurons, importance.mean_activations[uses].mean(axis=0))
        if not (old.pre_norm or old.share_layers):  # the next layer expects the gain of the one before it
            names = zip(own.ffn_norm.tensors, block(goal).ffn_norm.tensors, strict=True)
            weights |= {name: model.weights[source] for name, source in names if name in weights}
    if old.rel_pos_size:
        weights[BIAS_TABLE] = weights[BIAS_TABLE][:, heads]
    return replace(kept, config=config, weights=weights)


def weakest_heads(shape: ErnieConfig, layers: Sequence[int], importance: Importance) -> list[int]:
    """Give the place of the least important head in each layer that `cut` makes."""
    return [int(_kept_heads(shape, layers, index, importance)[1].argmin()) for index in range(len(layers))]


def _kept_heads(
    shape: ErnieConfig, layers: Sequence[int], index: int, importance: Importance
) -> tuple[Numbers, Values]:
    """Choose the heads of a cut's layer, and give their scores too."""
    # Layers that share their weights, or one table of biases by head, must keep the same heads.
    uses = layers if shape.share_layers or shape.rel_pos_size else layers[index : index + 1]
    scores = importance.heads[list(uses)].sum(axis=0)
    heads = _best(scores, shape.num_attention_heads)
    return heads, scores[heads]


def _best(scores: Values, count: int) -> Numbers:
    """Give the places of the `count` highest scores, in their own order."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _columns(heads: Numbers, width: int) -> Numbers:
    return (heads[:, None] * width + np.arange(width)).ravel()


def _keep_inputs(weights: Weights, layer: Layer, kept: Numbers, means: Values) -> None:
    """Drop a linear layer's other inputs, and add what they gave on average to its bias."""
    if layer.bias in weights:
        lost = np.delete(means, kept) @ np.delete(weights[layer.weight], kept, axis=0)
        weights[layer.bias] = weights[layer.bias] + lost.astype(np.float32)
    weights[layer.weight] = weights[layer.weight][kept]

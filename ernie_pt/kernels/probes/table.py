"""The calls that probe each operator."""

from dataclasses import replace

import paddle
from paddle import Tensor

from ernie_pt.kernels.operators import LONG_ROW
from ernie_pt.kernels.probes import dropout
from ernie_pt.kernels.probes.base import Draw, Operator, Probe, Shapes
from ernie_pt.kernels.reference.distill import ScoreMaps
from ernie_pt.kernels.reference.layers import AdamStep
from ernie_pt.kernels.reference.word_head import WordHead
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

_TOKENS = 21
_WINDOW, _WINDOW_ROW = 13, 181  # a row of more than one tile or band, and the windows at its sides
_ADAM_STEP = AdamStep(3, 0.5, (0.8, 0.9), 1e-8, 0.1, 0.5)
_MAP_PAIRS = [(ScoreMaps(0, 16, 2, 8), ScoreMaps(0, 8, 2, 4)), (ScoreMaps(8, 8, 4, 2), ScoreMaps(4, 4, 4, 3))]


def probes_for(shapes: Shapes) -> dict[str, list[Probe]]:
    """List the probes of each operator, by its name."""
    few_heads = [replace(heads, count=min(heads.count, 2)) for heads in shapes.heads]
    windows = [replace(heads, window=_WINDOW) for heads in few_heads]
    return {
        "linear": [
            *(_linear(*shape) for shape in shapes.dense),
            *(_word_head(*shape) for shape in shapes.tables),
            Probe(lambda op, draw: op(draw(_TOKENS, 64), [draw(64, 32), draw(64, 16)], None)),
        ],
        "linear_activation": [_linear(*shape, "gelu") for shape in shapes.dense],
        "linear_gated": [_linear(inputs, outputs + outputs % 2, "gelu") for inputs, outputs in shapes.dense],
        "rotate": [_rotate(heads, shapes.long_row) for heads in shapes.heads if heads.key_width % 2 == 0],
        "dropout": [dropout.dropout_probe(width) for width in shapes.norms],
        "squared_norm": [
            Probe(lambda op, draw: op(*(draw.constant(*size) for size in ((21, 64), (7,), (21, 64), (3,)))))
        ],
        "layer_norm": [_layer_norm(width) for width in shapes.norms],
        "residual_norm": [
            make(width) for width in shapes.norms for make in (_residual_norm, dropout.residual_norm_probe)
        ],
        "attention": [
            *(_attention(heads, shapes.long_row) for heads in shapes.heads),
            *map(dropout.attention_probe, shapes.heads),
        ],
        "window_attention": [
            make(heads, _WINDOW_ROW) for heads in windows for make in (_attention, dropout.attention_probe)
        ],
        "biased_attention": [_biased_attention(heads, shapes.long_row) for heads in (*few_heads, *windows)],
        "long_attention": [_attention(replace(heads, count=1), LONG_ROW + 9) for heads in few_heads],
        "cross_entropy": [Probe(lambda op, draw: op(draw(_TOKENS, 64), paddle.arange(_TOKENS)))],
        "adamw": [Probe(_adamw)],
        "adamw_group": [Probe(_adamw_group)],
        "word_losses": [_word_losses(*shape, taught) for shape in shapes.tables for taught in (False, True)],
        "tied_lookup": [Probe(_tied_lookup)],
        "feature_gaps": [Probe(lambda op, draw: op(draw(_TOKENS, 64), draw.constant(_TOKENS, 64)))],
        "score_divergence": [_score_divergence(causal) for causal in (False, True)],
    }


def _linear(inputs: int, outputs: int, *activation: str) -> Probe:
    def call(operator: Operator, draw: Draw) -> Tensor:
        return operator(
            draw(_TOKENS, inputs), draw(inputs, outputs) / inputs**0.5, draw(outputs), *activation
        )

    return Probe(call)


def _word_head(words: int, width: int) -> Probe:
    return Probe(lambda op, draw: op(draw(_TOKENS, width), draw(words, width), draw(words), transposed=True))


def _layer_norm(width: int) -> Probe:
    return Probe(lambda op, draw: op(draw(_TOKENS, width), draw(width), draw(width), 1e-5))


def _residual_norm(width: int) -> Probe:
    def call(operator: Operator, draw: Draw) -> Tensor:
        branch = draw.activation(_TOKENS, width)
        return operator(branch, draw(width), draw(_TOKENS, width), draw(width), draw(width), 1e-5, 0.0)

    return Probe(call)


def _attention(heads: AttentionSpec, long_row: int) -> Probe:
    rows, columns = Sequences([5, 1, long_row]), heads.count * (2 * heads.key_width + heads.value_width)
    return Probe(lambda op, draw: op(draw.activation(len(rows.positions), columns), rows, heads, 0.0))


def _biased_attention(heads: AttentionSpec, long_row: int) -> Probe:
    def with_bias(operator: Operator, draw: Draw) -> Operator:
        return lambda *arguments: operator(*arguments, draw(heads.count, long_row + 2, long_row + 2))

    return Probe(lambda op, draw: _attention(heads, long_row).call(with_bias(op, draw), draw))


def _rotate(heads: AttentionSpec, long_row: int) -> Probe:
    rows, columns = Sequences([5, 1, long_row]), heads.count * (2 * heads.key_width + heads.value_width)
    return Probe(lambda op, draw: op(draw.activation(len(rows.positions), columns), rows, heads, 10000.0))


def _adamw(operator: Operator, draw: Draw) -> Tensor:
    weight, gradient, mean, square = (draw.constant(7, 9) for _ in range(4))
    square = square.abs()
    operator(weight, gradient, mean, square, _ADAM_STEP)
    return paddle.stack([weight, mean, square])


def _adamw_group(operator: Operator, draw: Draw) -> Tensor:
    groups = [[draw.constant(*shape) for _ in range(4)] for shape in ((7, 9), (70,))]
    slots = [(weight, gradient, mean, square.abs()) for weight, gradient, mean, square in groups]
    operator(slots, _ADAM_STEP)
    return paddle.concat([each.flatten() for weight, _, *moments in slots for each in (weight, *moments)])


def _word_losses(words: int, width: int, has_teacher: bool) -> Probe:
    def call(operator: Operator, draw: Draw) -> Tensor:
        head, teacher = (
            WordHead(make(_TOKENS, width), make(words, width) / width**0.5, make(words))
            for make in (draw, draw.constant)
        )
        losses = operator(head, paddle.arange(_TOKENS) % words, teacher if has_teacher else None, 2.0)
        return paddle.stack([losses.hard, losses.soft]) if has_teacher else losses.hard

    return Probe(call)


def _tied_lookup(operator: Operator, draw: Draw) -> Tensor:
    table = draw(7, 9)
    return operator(table, paddle.arange(_TOKENS) % 5) + table.mean(axis=0)


def _score_divergence(causal: bool) -> Probe:
    rows = Sequences([5, 1, 15])
    return Probe(lambda op, draw: op(draw(_TOKENS, 32), draw.constant(_TOKENS, 16), rows, _MAP_PAIRS, causal))

"""Matching a student's layers to its teacher's: their features, means, variances and attention."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.distill import MapPairs, ScoreMaps
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.flops import TRAINING, encoder_flops
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.nn.layers import dense
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.tensors import EMBEDDINGS
from ernie_pt.objectives.distill.teacher import LayerOutput, Teacher, run_layers
from ernie_pt.train.objective import Objective, Term
from propeller_data.batch import Batch

LAYER_TERMS = ("feature_transfer_mse", "beta_transfer_loss", "gamma_transfer_loss", "attention_transfer_loss")
_MOST_RELATION_HEADS = 48


@dataclass(frozen=True)
class LayerFactors:
    """The weight of each of the `LAYER_TERMS`."""

    feature: float
    mean: float
    variance: float
    attention: float


def relation_heads(student: ErnieConfig, teacher: ErnieConfig) -> int | None:
    """Count the relation loss's heads, or return None if attention can be compared head by head."""
    if student.num_attention_heads == teacher.num_attention_heads:
        return None
    common = math.gcd(*_joined_widths(student), *_joined_widths(teacher))
    return max(count for count in range(1, _MOST_RELATION_HEADS + 1) if common % count == 0)


def _joined_widths(config: ErnieConfig) -> tuple[int, int]:
    """Return the width of all heads' queries (or keys) together, and that of their values."""
    return config.num_attention_heads * config.key_width, config.num_attention_heads * config.value_width


def score_maps(config: ErnieConfig, relations: int | None) -> list[ScoreMaps]:
    """List the maps to compare: the attention itself, or else Q with Q, K with K and V with V."""
    keys, values = _joined_widths(config)
    if relations is None:
        return [ScoreMaps(0, keys, config.num_attention_heads, config.key_width)]
    parts = ((0, keys), (keys, keys), (2 * keys, values))
    return [ScoreMaps(start, start, relations, width // relations) for start, width in parts]


def width_projections(width: int, teacher_width: int, count: int, seed: int) -> nn.LayerList:
    """Make a linear map to the teacher's width for each of `count` layers, unless the widths are equal."""
    projections, shape = nn.LayerList(), (width, teacher_width)
    shapes = {f"projection {layer}": shape for layer in range(count if width != teacher_width else 0)}
    for weight in normal_weights(shapes, width**-0.5, seed).values():
        projections.append(dense(*shape))
        projections[-1].weight.set_value(weight)
    return projections


class LayerLosses(nn.Layer):
    """The losses between two layers, with projections to the teacher's width that train but are not kept."""

    def __init__(self, student: ErnieConfig, teacher: ErnieConfig, factors: LayerFactors, seed: int) -> None:
        super().__init__()
        self._factors, self._causal = factors, student.causal
        relations = relation_heads(student, teacher)
        self._pairs: MapPairs = list(
            zip(score_maps(student, relations), score_maps(teacher, relations), strict=True)
        )
        self.projections = width_projections(
            student.hidden_size, teacher.hidden_size, student.num_hidden_layers, seed
        )

    def forward(self, layer: int, own: LayerOutput, goal: LayerOutput, rows: Sequences) -> Tensor:
        """Sum each of the four `LAYER_TERMS` over the tokens, times its factor."""
        states, factors = own.states, self._factors
        if len(self.projections):
            states = ACTIVE.linear(states, self.projections[layer].weight, self.projections[layer].bias)
        attention = paddle.zeros([])
        if factors.attention:
            attention = ACTIVE.score_divergence(own.qkv, goal.qkv, rows, self._pairs, self._causal)
        sums = paddle.concat([ACTIVE.feature_gaps(states, goal.states).sum(axis=0), attention.reshape([1])])
        scale = [factors.feature, factors.mean, factors.variance, factors.attention]
        return sums * upload(np.array(scale, np.float32))


def named_terms(sums: Tensor) -> dict[str, Tensor]:
    return dict(zip(LAYER_TERMS, sums.unbind(), strict=True))


class LayerObjective(Objective):
    """One stage: student layer `layer` learns its teacher's. Neither model runs any further."""

    def __init__(
        self,
        student: ErnieModelForPretraining,
        teacher: Teacher,
        losses: LayerLosses,
        layer_map: Sequence[int],
        layer: int,
    ) -> None:
        super().__init__()
        self.student, self.losses = student, losses
        self._teacher, self._layer, self._teacher_layer = teacher, layer, layer_map[layer]

    def trained_parameters(self) -> list[Tensor]:
        student, layer = self.student, self._layer
        embeddings = [each for name, each in student.named_parameters() if name in EMBEDDINGS]
        parts = [*list(student.encoder_stack.block)[: layer + 1], *list(self.losses.projections)[layer:][:1]]
        return embeddings + [parameter for part in parts for parameter in part.parameters()]

    def terms(self, step: int) -> dict[str, Term]:
        return dict.fromkeys(LAYER_TERMS, Term("tokens", 1 / (self._layer + 1)))

    def counts(self, batch: Batch) -> dict[str, float]:
        return {"tokens": len(batch.token_ids)}

    def flops(self, batch: Batch) -> float:
        own = encoder_flops(self.student.config, batch.lengths, layers=self._layer + 1)
        goal = encoder_flops(self._teacher.model.config, batch.lengths, layers=self._teacher_layer + 1)
        return TRAINING * own + goal

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        rows = Sequences(batch.lengths)
        (goal,), _ = self._teacher.teach(batch, rows, [self._teacher_layer])
        (own,) = run_layers(self.student, batch, rows, [self._layer])
        return named_terms(self.losses(self._layer, own, goal, rows))

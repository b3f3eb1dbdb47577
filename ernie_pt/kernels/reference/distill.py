"""The operators that compare a student with its teacher, in plain Paddle. Only the student gets gradients."""

from dataclasses import dataclass

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference.layers import attention_scores, cross_entropy
from ernie_pt.kernels.sequences import Sequences

FEATURE_EPSILON = 1e-3


@dataclass(frozen=True)
class ScoreMaps:
    """Where `count` heads of queries, and of keys, lie among the columns of a [tokens, columns] array."""

    queries: int
    keys: int
    count: int
    width: int
    """The columns of one head."""


MapPairs = list[tuple[ScoreMaps, ScoreMaps]]
"""Pairs of the student's heads and as many of the teacher's."""


def soft_cross_entropy(logits: Tensor, teacher_logits: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Compute [rows, 2] losses: against the label, and against the teacher with both at `temperature`."""
    targets = F.softmax(teacher_logits.astype("float32") / temperature)
    soft = -(targets * _log_softmax(logits.astype("float32") / temperature)).sum(axis=-1)
    return paddle.stack([cross_entropy(logits, labels), soft], axis=1)


def feature_gaps(states: Tensor, teacher_states: Tensor) -> Tensor:
    """Compare each token's state with the teacher's, as [tokens, 3].

    The columns are the mean squared error of the normalised states, the squared difference of their
    means, and the absolute difference of their variances.
    """
    (normal, mean, variance), (goal, goal_mean, goal_variance) = map(_moments, (states, teacher_states))
    features = (normal - goal).square().mean(axis=-1, keepdim=True)
    return paddle.concat([features, (mean - goal_mean).square(), (variance - goal_variance).abs()], axis=1)


def score_divergence(
    qkv: Tensor, teacher_qkv: Tensor, rows: Sequences, pairs: MapPairs, causal: bool
) -> Tensor:
    """Compute KL(teacher, student) of attention weights: a mean over heads, summed over tokens and pairs."""
    padded, teacher_padded = rows.pad(qkv.astype("float32")), rows.pad(teacher_qkv.astype("float32"))
    bias, is_real = rows.key_bias(causal), upload(rows.is_real.astype("float32"))
    total = paddle.zeros([])
    with paddle.amp.auto_cast(enable=False):
        for maps, teacher_maps in pairs:
            own, goal = _log_weights(padded, maps, bias), _log_weights(teacher_padded, teacher_maps, bias)
            total = total + ((goal.exp() * (goal - own)).sum(axis=-1).mean(axis=1) * is_real).sum()
    return total


def _log_softmax(x: Tensor) -> Tensor:
    # Paddle's own cuts values off at -64 on the CPU, and relation scores lie further apart than that.
    return x - paddle.logsumexp(x, axis=-1, keepdim=True)


def _moments(states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give the normalised states, with each token's mean and variance."""
    states = states.astype("float32")
    mean = states.mean(axis=-1, keepdim=True)
    centred = states - mean
    variance = centred.square().mean(axis=-1, keepdim=True)
    return centred * (variance + FEATURE_EPSILON).rsqrt(), mean, variance


def _log_weights(padded: Tensor, maps: ScoreMaps, bias: Tensor) -> Tensor:
    query, key = (padded[..., start : start + maps.count * maps.width] for start in (maps.queries, maps.keys))
    return _log_softmax(attention_scores(query, key, bias, maps.count))

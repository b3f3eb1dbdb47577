"""The student of `--speedup`: its teacher, cut down by what a sample of the run's data shows."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ernie_pt.model.cutting import Importance, choose_layers, cut, layer_goals, smaller_shape, weakest_heads
from ernie_pt.model.flops import encoder_flops
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.importance import Outputs, measure_importance
from ernie_pt.model.stored import StoredModel
from ernie_pt.runs.state import RunState
from ernie_pt.train.parallel.ranks import Ranks

logger = logging.getLogger(__name__)

KEPT_LAYERS = "kept_layers"
"""The key of a run's identity that lists the teacher's layers in its student."""
SAMPLE_BATCH = 8
_SAMPLE_TOKENS, _MOST_BATCHES = 4096, 32


@dataclass(frozen=True)
class Cut:
    student: StoredModel
    layers: list[int]
    goals: list[int]
    """For each student layer, the teacher layer that it came from, and the one that it learns from."""
    weakest_heads: list[int]
    """The least important head of each student layer."""


def cut_student(
    teacher: StoredModel,
    encoder: ErnieModel,
    outputs: Outputs,
    batches: Iterable[Any],
    speedup: float,
    seed: int,
    saved: RunState | None,
    for_timing: bool = False,
) -> Cut:
    """Cut the teacher, whose network is `encoder`. A saved run, or one `for_timing`, needs only the shape."""
    sample: list[Any] = []
    for batch in batches:
        sample.append(batch)
        if len(sample) == _MOST_BATCHES or sum(len(each.token_ids) for each in sample) >= _SAMPLE_TOKENS:
            break
    config, lengths = teacher.config, np.concatenate([each.lengths for each in sample])
    shape, ranks = smaller_shape(config, speedup, lengths), Ranks.from_launcher()
    ranks.connect()
    importance = ranks.on_leader(
        lambda: (
            Importance.equal(config)
            if saved or for_timing
            else measure_importance(encoder, sample, outputs, seed)
        )
    )
    layers: list[int] = ranks.gather(saved.identity.get(KEPT_LAYERS, []) if saved else [])[0]
    if len(layers) != shape.num_hidden_layers or layers[-1] >= config.num_hidden_layers:
        layers = choose_layers(importance.layers, shape.num_hidden_layers)
    student = cut(teacher, shape, layers, importance)
    logger.info(
        f"The student keeps the teacher's layers {' '.join(map(str, layers))}, with "
        f"{shape.num_attention_heads} of {config.num_attention_heads} heads and {shape.ffn_width:,} of "
        f"{config.ffn_width:,} neurons in each: "
        f"1/{encoder_flops(config, lengths) / encoder_flops(student.config, lengths):.1f} of the FLOPs."
    )
    weakest = weakest_heads(shape, layers, importance)
    return Cut(student, layers, layer_goals(layers, config.num_hidden_layers), weakest)

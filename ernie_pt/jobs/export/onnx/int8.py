"""Chooses the parts of a model to store in int8: all, unless that costs too much on a dev file."""

import logging
import math
from collections.abc import Callable, Collection

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.outputs import NotFiniteError, run_batches
from ernie_pt.jobs.export.onnx.network import WORD_DECODER
from ernie_pt.jobs.use.engines.base import Engine
from ernie_pt.model import tensors
from ernie_pt.model.stored import StoredModel
from ernie_pt.tasks.dataset import Dataset

logger = logging.getLogger(__name__)

Parts = dict[str, list[str]]
"""The names of some matrices, under a name for people."""
Rewrite = Callable[[Collection[str]], Engine]
"""Writes the graph with these matrices in int8, and opens it."""
MOST_POINTS_LOST = 1.0
_SAMPLED_FEATURES = 64


def parts_of(model: StoredModel) -> Parts:
    """Group the matrices that int8 shrinks. A task's head, the pooler and the small tables stay in float."""
    parts = {"the tables": [tensors.WORD_TABLE, tensors.POSITION_TABLE, WORD_DECODER.weight]}
    for name, array in model.weights.items():
        if (index := tensors.block_of(name)) is not None and array.ndim == 2:
            parts.setdefault(f"layer {index}", []).append(name)
    return parts


def matrices(parts: Parts, without: Collection[str] = ()) -> set[str]:
    """Collect the matrices of all the parts but those named."""
    return {name for part, own in parts.items() if part not in without for name in own}


def quantise_within_a_point(parts: Parts, rewrite: Rewrite, exact: Engine, dev: Dataset) -> list[str]:
    """Leave the graph in int8, but for as few of its most sensitive parts as the score needs. Give notes."""
    metric, before = dev.metric_names[0], _score(exact, dev)
    if math.isnan(before):
        raise InputError(f"{metric} is undefined on the dev file, so it cannot judge int8. Give more rows.")
    after = in_full = _score(rewrite(matrices(parts)), dev)
    kept: list[str] = []
    if not before - after <= MOST_POINTS_LOST:
        logger.info("In int8 throughout, %s falls to %.2f. Finding the most sensitive layers.", metric, after)
        for part in _by_sensitivity(parts, rewrite, exact, dev):
            kept.append(part)
            if before - (after := _score(rewrite(matrices(parts, without=kept)), dev)) <= MOST_POINTS_LOST:
                break
    logger.info(
        "%s on the dev file: %.2f in float, %.2f in int8 (%+.2f).", metric, before, after, after - before
    )
    cause = f"In int8 throughout, {metric} changed by {in_full - before:+.2f}."
    return [f"{cause} These stay in float: {', '.join(kept)}."] if kept else []


def _score(engine: Engine, dev: Dataset) -> float:
    try:
        return dev.score(engine.predict(dev, shows_progress=True))[dev.metric_names[0]]
    except NotFiniteError:
        return math.nan


def _by_sensitivity(parts: Parts, rewrite: Rewrite, exact: Engine, dev: Dataset) -> list[str]:
    """Order the parts by how far each alone in int8 moves the outputs for a sample, the furthest first."""
    sample = np.random.default_rng(0).permutation(len(dev.features))[:_SAMPLED_FEATURES].tolist()

    def outputs(engine: Engine) -> np.ndarray:
        with engine.running():
            return np.concatenate(list(run_batches(engine.head_outputs, dev, [sample], False).values()))

    expected = outputs(exact)
    errors = {part: np.linalg.norm(outputs(rewrite(own)) - expected) for part, own in parts.items()}
    return sorted(parts, key=lambda part: -np.nan_to_num(errors[part], nan=np.inf))

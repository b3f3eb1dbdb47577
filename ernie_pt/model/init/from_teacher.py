"""A new student's starting weights, with what it can use of its teacher's embeddings."""

import logging

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats import StoredModel
from ernie_pt.model.init.weights import (
    POSITION_DIMENSIONS,
    local_weights,
    log_frequencies,
    normal_weights,
    why_not_local,
)
from ernie_pt.model.tensors import EMBEDDINGS, TABLES, WORD_BIAS, WORD_TABLE, Weights, all_shapes

logger = logging.getLogger(__name__)

_WORD_NORM = 0.7  # about that of the position code; at 0.2 a student learns much more slowly


def starting_weights(
    config: ErnieConfig,
    teacher: StoredModel,
    token_counts: NDArray[np.int64],
    local: bool,
    seed: int,
    *,
    free_summary: bool = False,
) -> Weights:
    """Draw a student's weights, then copy or project the teacher's embeddings into them."""
    width, teacher_width = config.table_width, teacher.config.table_width
    aims_heads = local and width != teacher_width and why_not_local(config) is None
    if aims_heads:
        weights = local_weights(config, token_counts, seed, free_summary=free_summary)
    else:
        weights = normal_weights(all_shapes(config), config.initializer_range, seed)
        if local:
            weights[WORD_BIAS] = log_frequencies(token_counts, config.vocab_size)

    if width == teacher_width:
        _copy(teacher.weights, weights)
        logger.info("Embeddings: copied from the teacher. The layers start as --init normal does.")
    elif width > teacher_width:
        logger.info("Embeddings: the student keeps its own, which are wider than the teacher's.")
    elif aims_heads:
        words = weights[WORD_TABLE][: teacher.config.vocab_size, POSITION_DIMENSIONS:]
        table = teacher.weights[WORD_TABLE][: len(words)]
        mean, directions = _principal_directions(table, token_counts, words.shape[1])
        projected = (table - mean) @ directions
        words[:] = projected * (_WORD_NORM / np.sqrt(np.square(projected).sum(axis=1).mean()))
        logger.info(
            "Embeddings: the teacher's word table, on its %d principal directions, beside the position "
            "code of --init local.",
            words.shape[1],
        )
    else:
        table = teacher.weights[WORD_TABLE]
        mean, directions = _principal_directions(table, token_counts, width)
        stored = {name: teacher.weights[name] for name in TABLES if name in teacher.weights}
        tables = {name: each @ directions for name, each in stored.items() if each.shape[1] == teacher_width}
        tables[WORD_TABLE] -= mean @ directions
        _copy(tables, weights)
        logger.info("Embeddings: the teacher's tables, on the %d principal directions of its words.", width)
    return weights


def _copy(source: Weights, target: Weights) -> None:
    """Copy the embeddings that fit. Tables of different lengths share the rows that both have."""
    for name in source.keys() & target.keys():
        if name in TABLES and source[name].shape[1] == target[name].shape[1]:
            rows = min(len(source[name]), len(target[name]))
            target[name][:rows] = source[name][:rows]
        elif name in EMBEDDINGS and source[name].shape == target[name].shape:
            target[name][:] = source[name]


def _principal_directions(
    table: NDArray[np.float32], token_counts: NDArray[np.int64], count: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Find the mean word and the [width, count] main directions. A word weighs the root of its frequency."""
    shares = np.exp(log_frequencies(token_counts, len(table)) * 0.5)
    shares /= shares.sum()
    mean = shares @ table
    centred = (table - mean) * np.sqrt(shares)[:, None]
    directions = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors[:, ::-1][:, :count]
    return mean, directions.astype(np.float32)

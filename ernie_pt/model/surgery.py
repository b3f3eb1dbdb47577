"""Smaller embedding tables for the same model, so that it fine-tunes at the usual rates. No Paddle."""

import math

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.tensors import TABLES, Weights

_USUAL_SIZE = 0.02  # the root mean square of a new BERT's table
_NEGLIGIBLE_EPSILON = 1e-10


def with_small_tables(weights: Weights, config: ErnieConfig) -> Weights:
    """Adam's steps do not grow with a weight, so a table that has grown large hardly moves in fine-tuning.

    The norm after the tables undoes their division, and the word head's norm makes up for it in the tied
    matmul. The divisor is a power of two, which rounds nothing.
    """
    size = math.sqrt(np.square(weights["word_emb.weight"]).mean(dtype=float))
    if size < 2 * _USUAL_SIZE or config.layer_norm_eps > _NEGLIGIBLE_EPSILON:
        return weights
    divisor = np.float32(2 ** (math.frexp(size / _USUAL_SIZE)[1] - 1))
    tables = {name: weights[name] / divisor for name in TABLES if name in weights}
    return weights | tables | {name: weights[name] * divisor for name in ("mlm_ln.weight", "mlm_ln.bias")}

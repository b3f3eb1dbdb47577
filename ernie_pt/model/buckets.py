"""The rules that map the distance from a query to a key to a row of a table of relative positions."""

import numpy as np
from numpy.typing import NDArray

_BUCKET_STARTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)
BUCKETS_A_SIDE = len(_BUCKET_STARTS) + 1


def bias_rows(ahead: NDArray[np.int64], rule: str) -> NDArray[np.int64]:
    """Find the bias table's row for keys that are `ahead` of their query. The two rules are mirror images."""
    is_second_half = ahead > 0 if rule == "mpnet" else ahead < 0
    return np.searchsorted(_BUCKET_STARTS, np.abs(ahead), side="right") + BUCKETS_A_SIDE * is_second_half


def disentangled_rows(ahead: NDArray[np.int64], span: int, reach: int | None) -> NDArray[np.int64]:
    """Find the row of DeBERTa's table for keys that are `ahead` of their query."""
    distances, half = np.abs(ahead), span // 2
    if reach:
        shares = np.log(np.maximum(distances, half) / half) / np.log((reach - 1) / half)
        distances = np.minimum(distances, half) + np.ceil(shares * (half - 1)).astype(np.int64)
    return np.clip(span - np.sign(ahead) * distances, 0, 2 * span - 1)

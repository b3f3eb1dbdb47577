"""Exact search by cosine, and the scores of a ranking."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
_CUTOFFS = (1, 3, 5, 10, 20, 50, 100)
_SCORES_AT_ONCE = 1 << 24

RETRIEVAL_METRICS = (
    *(f"{name}@{k}" for name in ("recall", "mrr", "ndcg") for k in _CUTOFFS),
    *("mrr", "ndcg"),
)


def unit(vectors: Vectors, width: int | None = None) -> Vectors:
    """Cut each vector to `width`, and scale it to length 1."""
    kept = vectors[:, :width]
    return kept / np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-12)


def cosines(queries: Vectors, passages: Vectors, width: int | None = None) -> Iterator[NDArray[np.float32]]:
    """Yield each query's cosine with every passage, in bounded memory."""
    queries, passages = unit(queries, width), unit(passages, width)
    step = max(_SCORES_AT_ONCE // len(passages), 1)
    for start in range(0, len(queries), step):
        yield from queries[start : start + step] @ passages.T


def best_first(scores: NDArray[np.float32], count: int) -> list[int]:
    """List the places of the `count` highest scores, but for any of minus infinity."""
    top = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return [place for place in top[np.lexsort((top, -scores[top]))].tolist() if scores[place] > -math.inf]


def ranks_of(scores: NDArray[np.float32], relevant: Sequence[int]) -> list[int]:
    """Rank the relevant passages, from 1. They lose every tie, or a collapsed model would look perfect."""
    own = np.sort(scores[list(relevant)])[::-1]
    return [int((scores >= score).sum() - (own >= score).sum()) + place for place, score in enumerate(own, 1)]


def retrieval_score(metric: str, ranks: Sequence[Sequence[int]]) -> float:
    """Average one of `RETRIEVAL_METRICS` over queries, given the rising ranks of each one's positives."""
    name, _, cutoff = metric.partition("@")
    return sum(_OF_ONE_QUERY[name](own, float(cutoff or math.inf)) for own in ranks) / len(ranks)


def _gain(ranks: Sequence[int], cutoff: float) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks if rank <= cutoff)


_OF_ONE_QUERY = {
    "recall": lambda ranks, cutoff: sum(rank <= cutoff for rank in ranks) / len(ranks),
    "mrr": lambda ranks, cutoff: (ranks[0] <= cutoff) / ranks[0],
    "ndcg": lambda ranks, cutoff: _gain(ranks, cutoff) / _gain(range(1, len(ranks) + 1), cutoff),
}

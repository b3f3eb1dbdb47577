"""Hard negatives: the passages that a model finds nearest to a query, and that are not its positives."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.embedding.retrieval import Vectors, best_first, cosines
from ernie_pt.tasks.features import Feature
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.task import Contrast

Rows = dict[int, np.ndarray]
"""The token ids of distinct texts, by their keys."""


@dataclass(frozen=True)
class Mined(Dataset):
    """Training data whose features have gained negatives."""

    given: str
    """The fingerprint without them: rounding may break a near tie another way on another machine."""
    added: int

    @property
    def fingerprint(self) -> str:
        return self.given


def with_mined_negatives(
    train: Dataset, others: PackedFeatures, contrast: Contrast, encode: Callable[[PackedFeatures], Vectors]
) -> Mined:
    """Add negatives to each feature, from the positives and negatives of all, and from `others`."""
    queries: Rows = {}
    pool: Rows = {}
    for feature in train.features:
        query, *candidates = _rows(feature)
        queries.update([query])
        pool.update(candidates)
    pool.update(row for feature in others for row in _rows(feature))
    found = _nearest(train, queries, pool, contrast, encode)

    def extended(feature: Feature) -> Feature:
        rows = _rows(feature)
        rows += [(key, pool[key]) for key in found[rows[0][0]]]
        return replace(_feature(rows), example=feature.example, is_cut=feature.is_cut)

    added = sum(len(found[_rows(feature)[0][0]]) for feature in train.features)
    features = PackedFeatures(map(extended, train.features))
    return Mined(train.task, train.examples, features, True, train.fingerprint, added)


def _nearest(
    train: Dataset, queries: Rows, pool: Rows, contrast: Contrast, encode: Callable[[PackedFeatures], Vectors]
) -> dict[int, list[int]]:
    """Find the keys of each query's new negatives. A positive of it in any row is never one."""
    keys = list(pool)
    places = {key: place for place, key in enumerate(keys)}
    positives: dict[int, list[int]] = defaultdict(list)
    known: dict[int, list[int]] = defaultdict(list)
    for feature in train.features:
        query, *candidates = np.asarray(feature.target).tolist()
        positives[query].append(places[candidates[0]])
        known[query] += [places[key] for key in (query, *candidates) if key in places]
    found = {}
    vectors = (encode(PackedFeatures(_one_each(rows))) for rows in (queries, pool))
    for query, scores in zip(queries, cosines(next(vectors), next(vectors)), strict=True):
        if contrast.mine_margin is not None:
            scores[scores > scores[positives[query]].min() - contrast.mine_margin] = -math.inf
        scores[known[query]] = -math.inf
        found[query] = [keys[place] for place in best_first(scores, contrast.mine_negatives)]
    return found


def _rows(feature: Feature) -> list[tuple[int, np.ndarray]]:
    keys = np.asarray(feature.target).tolist()
    return list(zip(keys, np.split(feature.token_ids, feature.reads[1:]), strict=True))


def _one_each(rows: Rows) -> Iterator[Feature]:
    return (_feature([row]) for row in rows.items())


def _feature(rows: list[tuple[int, np.ndarray]]) -> Feature:
    ids, lengths = np.concatenate([ids for _, ids in rows]), [len(ids) for _, ids in rows]
    return Feature(
        token_ids=ids,
        type_ids=np.zeros(len(ids), np.int8),
        lengths=lengths,
        reads=np.cumsum([0, *lengths[:-1]], dtype=np.int32),
        target=np.array([key for key, _ in rows], np.int64),
    )

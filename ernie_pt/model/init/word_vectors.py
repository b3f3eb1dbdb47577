"""Starting word vectors, from co-occurrence counts in a sample of the text."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

_CONTEXTS = ((-1,), (1,), (-4, -3, -2, 2, 3, 4))
"""Offsets that are counted together: the word before, the word after, and the other near ones."""
_CONTEXT_WORDS = 1024
_MOST_WORDS = 20_000  # bounds the table of counts at 250 MB
_FEWEST_USES = 5
_POWER_STEPS = 4
_RUN = 2**16  # tokens counted at a time, so that their cells stay in the cache


def context_vectors(
    token_ids: NDArray[np.integer], width: int, random: np.random.Generator, most_words: int = _MOST_WORDS
) -> tuple[NDArray[np.int64], Matrix]:
    """Find the ids that occur often enough, and a unit vector for each that is close for words used alike.

    A text with no more such words than `width` gives none, as nothing would be compressed.
    """
    counts = np.bincount(token_ids)
    by_frequency = np.argsort(-counts, kind="stable")
    words = by_frequency[: min((counts >= _FEWEST_USES).sum(), most_words)]
    if len(words) <= width:
        return words[:0], np.zeros((0, width), np.float32)
    ranks = np.argsort(by_frequency).astype(np.int32)[token_ids]
    table = np.hstack([_associations(ranks, len(words), offsets) for offsets in _CONTEXTS])
    _normalise_rows(table)
    table -= table.mean(axis=0)
    vectors = _reduce_rank(table, width, random)
    _normalise_rows(vectors)
    return words, vectors


def _associations(ranks: NDArray[np.int32], words: int, offsets: tuple[int, ...]) -> Matrix:
    """Compute the [words, contexts] pointwise mutual information, with add-one smoothing."""
    columns = min(words, _CONTEXT_WORDS)
    reach = max(map(abs, offsets))
    # The last column, and a row that is dropped, take all the rarer words.
    contexts = np.pad(np.minimum(ranks, columns - 1), reach, "wrap")
    met = np.zeros((words + 1, columns), np.float32)
    for start in range(0, len(ranks), _RUN):
        cells = np.minimum(ranks[start : start + _RUN], words).astype(np.intp) * columns
        for first in (start + reach + offset for offset in offsets):
            np.add.at(met.reshape(-1), cells + contexts[first : first + len(cells)], np.float32(1))
    by_chance = np.outer(met.sum(axis=1), met.sum(axis=0) / met.sum())
    met += 1  # in place, since a new table of this size costs more than its arithmetic
    by_chance += 1
    return np.log(np.divide(met, by_chance, out=met), out=met)[:words]


def _reduce_rank(table: Matrix, width: int, random: np.random.Generator) -> Matrix:
    """Project the rows on their main directions, each weighted by the root of its singular value.

    A plain SVD would leave signs and near ties to rounding, and so to the number of threads.
    """
    directions = random.standard_normal((table.shape[1], width), np.float32)
    for _ in range(_POWER_STEPS):
        directions = _whiten(table.T @ (table @ directions), power=1)
    return _whiten(table @ directions, power=0.5)


def _whiten(matrix: Matrix, power: float) -> Matrix:
    """Divide each singular value by that power of itself, without rotating the matrix."""
    exact = matrix.astype(np.float64)
    squares, axes = np.linalg.eigh(exact.T @ exact)
    floor = 1e-9 * squares.max() + 1e-30  # a repetitive text has fewer directions than were asked for
    return (exact @ (axes * (np.abs(squares) + floor) ** (-power / 2) @ axes.T)).astype(np.float32)


def _normalise_rows(matrix: Matrix) -> None:
    matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None] + 1e-6

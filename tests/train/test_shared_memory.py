"""Averaging through shared memory. Threads stand in for ranks; the tests of the jobs launch real ones."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ernie_pt.train.parallel import shared_memory
from ernie_pt.train.parallel.shared_memory import SharedAverage

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
SIZES = (1, 0, 6, 23, 7, 2)


class ThreadRanks:
    def __init__(self, rank, barrier, board):
        self.rank, self.count, self.is_leader = rank, barrier.parties, rank == 0
        self._barrier, self._board = barrier, board

    def gather(self, value):
        self._board[self.rank] = value
        self._barrier.wait()
        values = list(self._board)
        self._barrier.wait()
        return values

    sum = gather


def on_ranks(count, work):
    barrier, board = threading.Barrier(count, timeout=30), [None] * count
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [ThreadRanks(rank, barrier, board) for rank in range(count)]))


def vectors_of(rank, step):
    return [np.random.default_rng([rank, step, size]).standard_normal(size, np.float32) for size in SIZES]


@pytest.mark.parametrize("count", [2, 3, 9])
def test_every_rank_gets_the_same_mean_across_chunks_and_steps(monkeypatch, count):
    monkeypatch.setattr(shared_memory, "CHUNK", 7)

    def work(ranks):
        shared, steps = SharedAverage.open(ranks), [vectors_of(ranks.rank, step) for step in range(5)]
        for vectors in steps:
            shared.average(vectors)
        return [np.concatenate(vectors) for vectors in steps]

    first, *others = on_ranks(count, work)
    given = [[np.concatenate(vectors_of(rank, step)) for step in range(5)] for rank in range(count)]
    np.testing.assert_allclose(first, np.mean(given, axis=0), atol=1e-6)
    np.testing.assert_array_equal(others, [first] * len(others))


def test_no_rank_shares_if_one_cannot_reach_the_memory(monkeypatch):
    own, readlink = threading.local(), os.readlink
    monkeypatch.setattr(os, "readlink", lambda path: "/another/file" if own.rank == 1 else readlink(path))

    def work(ranks):
        own.rank = ranks.rank
        return SharedAverage.open(ranks)

    assert on_ranks(3, work) == [None] * 3


def test_no_rank_shares_on_a_system_without_such_memory(monkeypatch):
    monkeypatch.delattr(os, "memfd_create")
    assert on_ranks(2, SharedAverage.open) == [None] * 2

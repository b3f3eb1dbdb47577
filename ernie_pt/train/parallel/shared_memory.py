"""Averages the arrays of ranks on one Linux machine through memory, without gloo's sockets and copies."""

import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

import numpy as np
from numpy.typing import NDArray

from ernie_pt.train.parallel.ranks import Ranks

Vector = NDArray[np.float32]
CHUNK = 2**21
"""The numbers that each rank shares at a time."""


class SharedAverage:
    """Each rank writes a chunk of its numbers, averages its part of all the chunks, and reads the result."""

    def __init__(self, ranks: Ranks, memory: mmap.mmap) -> None:
        rows = np.frombuffer(memory, np.float32).reshape(ranks.count + 1, -1)
        self._ranks, self._chunks, self._means = ranks, rows[:-1], rows[-1]

    @classmethod
    def open(cls, ranks: Ranks) -> "SharedAverage | None":
        """Share memory among all the ranks. Every rank gets None if any cannot reach it."""
        size, memory, token = 4 * CHUNK * (ranks.count + 1), None, os.urandom(16)
        with ExitStack() as files:
            path = None
            if ranks.is_leader:
                with suppress(AttributeError, OSError):
                    # Unlike a file in /dev/shm, it has no size limit, and goes with a killed run.
                    file = os.memfd_create("ernie-pt-gradients")
                    files.callback(os.close, file)
                    os.posix_fallocate(file, 0, size)
                    os.write(file, token)
                    path = f"/proc/{os.getpid()}/fd/{file}"
            path, token = ranks.gather((path, token))[0]
            with suppress(OSError, ValueError):
                # In another container, the same path may be some other file.
                if path and "memfd:ernie-pt-gradients" in os.readlink(path):
                    found = mmap.mmap(files.enter_context(open(path, "r+b")).fileno(), size)
                    memory = found if found[: len(token)] == token else None
            reached = ranks.gather(memory is not None)
        return cls(ranks, memory) if memory and all(reached) else None

    def average(self, vectors: Sequence[Vector]) -> None:
        """Replace each vector by its mean over the ranks, which must all give vectors of the same sizes."""
        rank, count = self._ranks.rank, self._ranks.count
        for pieces in _chunked(vectors, self._chunks.shape[1]):
            ends = np.cumsum([len(piece) for piece in pieces])
            np.concatenate(pieces, out=self._chunks[rank, : ends[-1]])
            self._meet()
            part = slice(ends[-1] * rank // count, ends[-1] * (rank + 1) // count)
            mean, (first, second, *others) = self._means[part], self._chunks[:, part]
            with np.errstate(all="ignore"):  # the loop skips a step that is not finite
                np.add(first, second, out=mean)
                for other in others:
                    mean += other
                mean /= count
            self._meet()
            for piece, end in zip(pieces, ends, strict=True):
                piece[:] = self._means[end - len(piece) : end]

    def _meet(self) -> None:
        self._ranks.sum({"here": 1})


def _chunked(vectors: Sequence[Vector], size: int) -> Iterator[list[Vector]]:
    """Cut the vectors, as if laid end to end, into runs of pieces with up to `size` numbers."""
    pieces, room = [], size
    for rest in vectors:
        while len(rest):
            pieces.append(rest[:room])
            rest, room = rest[room:], room - len(pieces[-1])
            if not room:
                yield pieces
                pieces, room = [], size
    if pieces:
        yield pieces

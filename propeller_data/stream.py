"""The endless stream of pretraining batches.

Example number i of a run is a function of the seed, the data, the options and i. It comes from lane
i mod lanes of the corpus that the mix gives it, and a lane reads every lanes-th window of that corpus.
"""

import hashlib
import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propeller_data.corpus import Corpus
from propeller_data.errors import InputError
from propeller_data.examples import Example, Examples, ExampleSource, to_batches
from propeller_data.options import ExampleOptions, in_effect
from propeller_data.prefetch import Prefetcher
from propeller_data.protocol import Share, Step, StreamState
from propeller_data.suitability import check_ids, check_pairs, check_units
from propeller_data.tokens import TokenSpace

STATE_VERSION = 1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
"""As a fraction of 2**64. Its multiples spread evenly, so that every batch and rank has the asked mix."""


@dataclass
class _Lane:
    name: str
    corpus: int
    stride: int
    window: int
    row: int
    """How many of the window's examples have been used."""
    examples: Examples | None = None

    def take(self, prefetcher: Prefetcher) -> Example:
        while self.examples is None or self.row >= len(self.examples):
            if self.examples is not None:
                self.window, self.row = self.window + self.stride, 0
            self.examples = prefetcher.take((self.corpus, self.window))
            prefetcher.order((self.corpus, self.window + self.stride))
        self.row += 1
        return self.examples[self.row - 1]


class PretrainStream:
    """`weights` are the corpora's shares of the examples; by default each has its share by size."""

    def __init__(
        self,
        corpora: Sequence[Corpus],
        options: ExampleOptions,
        space: TokenSpace,
        *,
        seed: int,
        weights: Sequence[float] | None = None,
        num_workers: int = 0,
    ) -> None:
        if weights is not None and (
            len(weights) != len(corpora) or not all(0 < w < math.inf for w in weights)
        ):
            raise InputError(
                f"--data_weights is {' '.join(map(str, weights))}, but must be one positive number for each "
                f"of the {len(corpora)} corpora."
            )
        if num_workers < 0:
            raise InputError(f"--num_workers is {num_workers}, but must be at least 0.")
        self._corpora, self._options, self._space = list(corpora), in_effect(options), space
        self._seed, self._num_workers = seed, num_workers
        for corpus in corpora:
            check_ids(corpus, space)
        check_pairs(corpora, self._options.pair_task)
        if options.objective == "mlm" and options.masking != "token":
            for corpus in corpora:
                check_units(corpus)
        if weights is None:
            weights = self._pass_sizes() if len(corpora) > 1 else [1]
        self._mix_edges = np.cumsum(weights)[:-1] / sum(weights)

    @property
    def fingerprint(self) -> str:
        joined = " ".join(corpus.fingerprint for corpus in self._corpora)
        return hashlib.sha256(joined.encode()).hexdigest()[:16]

    def examples_per_pass(self) -> int:
        """In one pass over every corpus. It does not depend on the seed; the true number varies a little."""
        return sum(self._pass_sizes())

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        sources = self._sources(self._seed)
        lane_counts = np.array([source.windows.lanes for source in sources])
        # A rank follows each lane that ever gives it an example, and passes over the other ranks' rows there.
        spacings = np.gcd(lane_counts, share.ranks)
        done = 0 if state is None else _examples_done(state)
        lanes: dict[tuple[int, int], _Lane] = {}
        for corpus, source in enumerate(sources):
            for number in range(share.rank % spacings[corpus], source.windows.lanes, spacings[corpus]):
                name = f"lane {corpus}.{number}"
                window, row = (number, 0) if state is None else _stored(state, name)
                lanes[corpus, number] = _Lane(name, corpus, source.windows.lanes, window, row)
        with closing(Prefetcher(sources)) as prefetcher:
            prefetcher.start(self._num_workers)
            for lane in lanes.values():
                prefetcher.order((lane.corpus, lane.window))
            while True:
                prefetcher.check()
                numbers = np.arange(done, done + share.global_batch)
                corpora = self._corpus_of(numbers)
                table = np.stack([corpora, numbers % lane_counts[corpora], numbers % share.ranks], axis=1)
                own = []
                for corpus, number, rank in table[(numbers - share.rank) % spacings[corpora] == 0].tolist():
                    example = lanes[corpus, number].take(prefetcher)
                    if rank == share.rank:
                        own.append(example)
                done += share.global_batch
                after = {"version": STATE_VERSION, "examples": done}
                places = {lane.name: [lane.window, lane.row] for lane in lanes.values()}
                yield Step(to_batches(own, share.micro_batch), after | places)

    def _sources(self, seed: int) -> list[ExampleSource]:
        high, low = divmod(seed % (1 << 64), 1 << 32)
        return [
            ExampleSource(corpus, self._options, self._space, (high, low, number))
            for number, corpus in enumerate(self._corpora)
        ]

    def _pass_sizes(self) -> list[int]:
        return [source.examples_per_pass() for source in self._sources(seed=0)]

    def _corpus_of(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self._mix_edges, numbers.astype(np.uint64) * _GOLDEN_RATIO / 2.0**64, "right")


def _examples_done(state: StreamState) -> int:
    if state.get("version") != STATE_VERSION:
        raise InputError(
            f"the saved place in the data has format version {state.get('version')}, and this release reads "
            f"version {STATE_VERSION}. Upgrade ernie-pt."
        )
    return state["examples"]


def _stored(state: StreamState, name: str) -> list[int]:
    if name not in state:
        raise InputError(
            f"the saved place in the data lacks {name}. Resume with the data that the run began with."
        )
    return state[name]

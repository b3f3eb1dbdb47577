"""The endless stream of pretraining batches.

Example number i of a run is a function of the seed, the data, the options and i. It comes from lane
i mod lanes of the corpus that the mix gives it, and a lane reads every lanes-th window of that corpus.
"""

import copy
import functools
import hashlib
import itertools
import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from propeller_data.errors import InputError
from propeller_data.examples.assemble import Examples, ExampleSource, PretrainExample, to_batches
from propeller_data.examples.suitability import check_ids, check_pairs, check_units
from propeller_data.options import ExampleOptions, in_effect
from propeller_data.protocol import DAMAGED, Share, Step, StreamState
from propeller_data.shards.shard_set import ShardSet
from propeller_data.streams.prefetch import Prefetcher
from propeller_data.tokens import TokenSpace
from propeller_data.versions import refuse_newer

STATE_VERSION = 1
MAX_WORKERS = 256
MAX_SEQLEN = 1 << 20
_LOST = "blocks lost in "
_MOST_LOST_WINDOWS = 20  # in a row; then it is the disk that has gone, and not a shard
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
"""As a fraction of 2**64. Its multiples spread evenly, so that every batch and rank has the asked mix."""


@dataclass
class _Lane:
    name: str
    corpus: int
    source: ExampleSource
    window: int
    row: int
    """How many of the window's examples have been used."""
    lost: Sequence[int]
    """The window's damaged blocks."""
    damaged: set[str] = field(default_factory=set)
    """The shards in which the lane has met any."""
    examples: Examples | None = None

    def take(self, prefetcher: Prefetcher) -> PretrainExample:
        stride, lost_windows = self.source.windows.lanes, 0
        while self.examples is None or self.row >= len(self.examples):
            if self.examples is not None:
                self.window, self.row = self.window + stride, 0
            self.examples = prefetcher.take((self.corpus, self.window))
            prefetcher.order((self.corpus, self.window + stride))
            self.lost = self.examples.lost
            self.damaged |= self.source.damaged_shards(self.examples)
            lost_windows += bool(self.lost)
            if lost_windows == _MOST_LOST_WINDOWS:
                raise InputError(
                    f"Next to nothing can be read of {min(self.damaged)} and the shards beside it. "
                    "Check their disk, or copy or build them again."
                )
        self.row += 1
        return self.examples[self.row - 1]


class PretrainStream:
    """Mixes corpora into batches. `weights` are their shares of the examples; by default, their sizes."""

    def __init__(
        self,
        corpora: Sequence[ShardSet],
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
        if not 0 <= num_workers <= MAX_WORKERS:
            raise InputError(f"--num_workers is {num_workers}, but must be between 0 and {MAX_WORKERS}.")
        if options.max_seqlen > MAX_SEQLEN:  # a new model would get as many positions
            raise InputError(f"--max_seqlen is {options.max_seqlen}, but must be at most {MAX_SEQLEN}.")
        self._corpora, self._options, self._space = list(corpora), in_effect(options), space
        self._seed, self._num_workers = seed, num_workers
        for corpus in corpora:
            check_ids(corpus, space)
        check_pairs(corpora, self._options.pair_task)
        if not options.is_causal and options.masking != "token":
            for corpus in corpora:
                check_units(corpus)
        if weights is None:
            weights = self._pass_sizes() if len(corpora) > 1 else [1]
        self._mix_edges = np.cumsum(weights)[:-1] / sum(weights)
        self._early: tuple[PretrainStream, int] | None = None

    def with_early_masking(self, rate: float, steps: int) -> "PretrainStream":
        """Return a stream of the same rows, masked at `rate` in the first `steps` steps."""
        early, whole = copy.copy(self), copy.copy(self)
        early._options, early._early = replace(self._options, mask_rate=rate), None
        whole._early = early, steps
        return whole

    @property
    def fingerprint(self) -> str:
        joined = " ".join(corpus.fingerprint for corpus in self._corpora)
        return hashlib.sha256(joined.encode()).hexdigest()[:16]

    def examples_per_pass(self) -> int:
        """Count the examples in a pass over every corpus. The true number varies a little with the seed."""
        return sum(self._pass_sizes())

    def steps_per_pass(self, global_batch: int) -> float:
        return self.examples_per_pass() / global_batch

    def damaged_shards(self, state: StreamState) -> list[str]:
        return [key.removeprefix(DAMAGED) for key in state if key.startswith(DAMAGED)]

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        if self._early:
            early, steps = self._early
            # Rows are laid out before they are masked, so a place in the data holds at any rate.
            with closing(early.open(share, state)) as first:
                left = max(steps - _examples_done(state) // share.global_batch, 0)
                for step in itertools.islice(first, left):
                    state = step.state
                    yield step
        yield from self._steps(share, state)

    def _steps(self, share: Share, state: StreamState | None) -> Generator[Step, None, None]:
        done = _examples_done(state)
        lanes, sources = self._lanes(share, state)
        damaged = {f"{DAMAGED}{path}": True for corpus in self._corpora for path in corpus.damaged}
        damaged |= {key: True for key in state or () if key.startswith(DAMAGED)}
        with closing(Prefetcher(sources)) as prefetcher:
            prefetcher.start(self._num_workers)
            for lane in lanes.values():
                prefetcher.order((lane.corpus, lane.window))
            while True:
                prefetcher.check()
                own = []
                for corpus, number, rank in self._turns(share, done, sources):
                    example = lanes[corpus, number].take(prefetcher)
                    if rank == share.rank:
                        own.append(example)
                done += share.global_batch
                after: StreamState = {"version": STATE_VERSION, "examples": done}
                for lane in lanes.values():
                    after[lane.name] = [lane.window, lane.row]
                    if lane.lost:
                        after[_LOST + lane.name] = list(lane.lost)
                    if lane.damaged:
                        damaged |= {DAMAGED + path: True for path in lane.damaged}
                yield Step(to_batches(own, share.micro_batch), after | damaged)

    def origins(self, global_batch: int, state: StreamState | None) -> list[str]:
        share, found = Share(global_batch, global_batch), []
        lanes, sources = self._lanes(share, state)
        prefetcher = Prefetcher(sources)
        of_window = functools.cache(lambda corpus, window: sources[corpus].origins(window))
        for corpus, number, _ in self._turns(share, _examples_done(state), sources):
            lane = lanes[corpus, number]
            lane.take(prefetcher)
            found.append(of_window(corpus, lane.window)[lane.row - 1])
        return found

    def _lanes(
        self, share: Share, state: StreamState | None
    ) -> tuple[dict[tuple[int, int], _Lane], list[ExampleSource]]:
        """Open each lane that ever gives this rank an example. It passes over other ranks' rows there."""
        lanes, sources = {}, self._sources(self._seed)
        for corpus, source in enumerate(sources):
            spacing = math.gcd(source.windows.lanes, share.ranks)
            for number in range(share.rank % spacing, source.windows.lanes, spacing):
                name = f"lane {corpus}.{number}"
                window, row = (number, 0) if state is None else _stored(state, name)
                lost = source.once_lost[window] = (state or {}).get(_LOST + name, ())
                lanes[corpus, number] = _Lane(name, corpus, source, window, row, lost)
        return lanes, sources

    def _turns(self, share: Share, done: int, sources: list[ExampleSource]) -> list[list[int]]:
        """List the corpus, lane and rank of each example of a step that comes from this rank's lanes."""
        lane_counts = np.array([source.windows.lanes for source in sources])
        numbers = np.arange(done, done + share.global_batch)
        corpora = self._corpus_of(numbers)
        table = np.stack([corpora, numbers % lane_counts[corpora], numbers % share.ranks], axis=1)
        return table[(numbers - share.rank) % np.gcd(lane_counts, share.ranks)[corpora] == 0].tolist()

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


def _examples_done(state: StreamState | None) -> int:
    if state is None:
        return 0
    refuse_newer("The saved place in the data", state.get("version"), STATE_VERSION)
    return state["examples"]


def _stored(state: StreamState, name: str) -> list[int]:
    if name not in state:
        raise InputError(
            f"the saved place in the data lacks {name}. Resume with the data that the run began with."
        )
    return state[name]

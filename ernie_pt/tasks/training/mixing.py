"""Which rows of which task each step trains on: a function of the seed and the step's number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError, require_range
from propeller_data.streams.numbered_rows import RowNumbers, cut


@dataclass(kw_only=True)
class MixOptions:
    """The options that set the tasks' shares of an epoch, and how rows are batched."""

    ratio: float = 0.0
    """Above 0, an epoch has every batch of the first task, and this many times as many from the others."""
    mix_opt: int = 0
    """Above 0, the first task's batches come last in each epoch."""
    temperature: float | None = None
    """Give each task a share of the epoch in proportion to its size to the power 1 / temperature."""
    bin_on: bool = False
    """Batch rows of similar length, with fewer of the longer ones."""
    bin_size: int = 64
    """Tokens from one length bin to the next."""
    bin_grow_ratio: float = 0.5
    """A bin's batch size as a share of the one before."""

    def __post_init__(self) -> None:
        require_range(self, "ratio", "mix_opt", low=0)
        require_range(self, "temperature", low=0.1)
        require_range(self, "bin_size", low=1)
        require_range(self, "bin_grow_ratio", low=0, high=1)
        if self.ratio and self.temperature:
            raise InputError("--ratio and --temperature both set the tasks' shares; give only one.")


class RowBatches:
    """One task's rows, cut into batches anew in each pass."""

    def __init__(self, lengths: NDArray[np.integer], batch_size: int, options: MixOptions) -> None:
        bins = (lengths - 1) // options.bin_size if options.bin_on else np.zeros(len(lengths))
        self._bins: list[tuple[RowNumbers, int]] = []
        for number in np.unique(bins):
            self._bins.append((np.flatnonzero(bins == number), batch_size))
            batch_size = max(1, math.floor(batch_size * options.bin_grow_ratio))

    def __len__(self) -> int:
        return sum(math.ceil(len(rows) / size) for rows, size in self._bins)

    def one_pass(self, random: np.random.Generator) -> list[RowNumbers]:
        """Shuffle the rows of each bin into batches, and then shuffle the batches."""
        batches = [batch for rows, size in self._bins for batch in cut(random.permutation(rows), size)]
        return [batches[index] for index in random.permutation(len(batches))]


class Mix:
    """The order of the tasks' batches. `sizes` are the batches in one pass over each; task 0 is the main."""

    def __init__(self, sizes: Sequence[int], options: MixOptions, seed: int) -> None:
        self._sizes, self._options, self._seed = np.array(sizes, np.int64), options, seed
        self.epoch_steps = sum(sizes)
        if options.ratio:
            self.epoch_steps = sizes[0] + math.floor(min(sizes[0] * options.ratio, sum(sizes[1:])))

    def epoch(self, number: int) -> list[tuple[int, int]]:
        """List each step's task and batch number. A task's batch numbers run on across its passes."""
        random = np.random.default_rng([self._seed, number])
        counts = spacing = self._tempered() if self._options.temperature else self._sizes
        if self._options.ratio and len(counts) > 1:
            drawn = random.multivariate_hypergeometric(counts[1:], self.epoch_steps - counts[0])
            counts = np.concatenate([counts[:1], drawn])
        tasks = random.permutation(np.repeat(np.arange(len(counts)), counts))
        if self._options.mix_opt:
            tasks = np.concatenate([tasks[tasks > 0], tasks[tasks == 0]])
        upcoming, steps = (number * spacing).tolist(), []
        for task in tasks.tolist():
            steps.append((task, upcoming[task]))
            upcoming[task] += 1
        return steps

    def _tempered(self) -> NDArray[np.int64]:
        """Share an epoch's steps among the tasks by the temperature, with at least one for each."""
        weights = (self._sizes / self._sizes.max()) ** (1 / (self._options.temperature or 1))
        shares = self.epoch_steps * weights / weights.sum()
        counts = np.maximum(np.floor(shares + 1e-9), 1).astype(np.int64)
        while counts.sum() > self.epoch_steps:
            counts[counts.argmax()] -= 1
        counts[np.argsort(counts - shares, kind="stable")[: self.epoch_steps - counts.sum()]] += 1
        return counts

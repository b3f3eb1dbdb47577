"""Turns a window into finished examples, and examples into a batch."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from propeller_data.batch import Batch
from propeller_data.examples.masking import Masker
from propeller_data.examples.pairs import plan_rows
from propeller_data.examples.suitability import has_word_boundaries
from propeller_data.examples.windows import Windows
from propeller_data.options import ExampleOptions, in_effect
from propeller_data.ragged import concatenated_ranges, offsets_of
from propeller_data.shards.passage import Passage
from propeller_data.shards.shard_set import ShardSet
from propeller_data.tokens import TokenSpace

_SAMPLED_WINDOWS = 8


class PretrainExample(NamedTuple):
    """One row, masked and ready for a batch."""

    cells: NDArray[np.unsignedinteger]
    """[tokens, 3]: the id seen, the id to predict or else the type's largest value, and 1 to start a unit."""
    first_length: int
    """How many tokens have the type id 0; the rest have 1."""
    pair_label: int


@dataclasses.dataclass(frozen=True)
class Examples:
    """The shuffled examples of one window, stored compactly because a process holds many windows."""

    cells: NDArray[np.unsignedinteger]
    rows: NDArray[np.int64]
    """[rows, 4]: start, end, first length and pair label."""
    lost: tuple[int, ...] = ()
    """The damaged blocks that were skipped."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> PretrainExample:
        start, end, first_length, pair_label = self.rows[row].tolist()
        return PretrainExample(self.cells[start:end], first_length, pair_label)

    def __iter__(self) -> Iterator[PretrainExample]:
        return (self[row] for row in range(len(self)))


class ExampleSource:
    """The examples of any window of a corpus, as a function of the window's number and `key`."""

    def __init__(
        self, corpus: ShardSet, options: ExampleOptions, space: TokenSpace, key: tuple[int, ...]
    ) -> None:
        self.windows = Windows(corpus, (*key, 0))
        self._key = (*key, 1)
        self._options = in_effect(options)
        self._units_are_tokens = not has_word_boundaries(corpus.counts)
        self._space = space
        self._masker = Masker(self._options, space)
        self.once_lost: dict[int, Sequence[int]] = {}
        """For a window that a run resumes in, the blocks to skip again even if they have been mended."""

    def examples(self, window: int) -> Examples:
        """Read a window, divide it into rows, and mask them."""
        text, plan, rng, lost = self._plan(window)
        if not len(plan):
            return Examples(np.zeros((0, 3), np.uint16), np.zeros((0, 4), np.int64), lost)

        # `TokenSpace.join` for all rows at once. Each is five pieces of the text with the special ids
        # appended: CLS, first segment, separators, second segment, SEP.
        template = self._space.template
        cell_type = np.uint16 if self._space.size <= np.iinfo(np.uint16).max else np.uint32
        specials = np.array([self._space.cls_id, *[self._space.sep_id] * template.separators], np.int32)
        starts = np.tile(len(text) + np.array([0, 0, 1, 0, 1]), (len(plan), 1))
        lengths = np.ones_like(starts)
        starts[:, [1, 3]] = plan[:, [0, 2]]
        lengths[:, [1, 3]] = plan[:, [1, 3]] - plan[:, [0, 2]]
        is_pair = lengths[:, 3] > 0
        lengths[is_pair, 2] = template.separators
        lengths[:, 4] = is_pair
        sources = concatenated_ranges(starts.ravel(), lengths.ravel())
        pieces = offsets_of(lengths.ravel())
        offsets, second_segments = pieces[::5], pieces[3::5]
        token_ids = np.append(text.token_ids, specials).take(sources)

        starts_unit = np.append(text.boundaries > 0, [True] * len(specials)).take(sources)
        starts_unit |= self._units_are_tokens
        starts_unit[pieces[:-1][lengths.ravel() > 0]] = True  # a row may have cut a very long unit

        cells = np.empty((len(token_ids), 3), cell_type)
        cells[:, 0], cells[:, 2] = token_ids, starts_unit
        no_target = np.iinfo(cell_type).max
        if self._options.objective == "causal":
            cells[:-1, 1] = token_ids[1:]
            cells[offsets[1:] - 1, 1] = no_target
        else:
            targets, shown = self._masker.draw(token_ids, starts_unit, offsets, second_segments, rng)
            cells[:, 1] = no_target
            cells[targets, 1] = token_ids[targets]
            cells[targets, 0] = shown
        first_ends = second_segments if template.types_differ else offsets[1:]
        rows = np.stack([offsets[:-1], offsets[1:], first_ends - offsets[:-1], plan[:, 4]], 1)
        return Examples(cells, rows, lost)

    def origins(self, window: int) -> list[str]:
        """Name the shard and the record that each example's first segment came from."""
        _, plan, _, lost = self._plan(window)
        names, starts = self.windows.records(window, set(lost))
        return [names[document] for document in np.searchsorted(starts, plan[:, 0], "right") - 1]

    def damaged_shards(self, examples: Examples) -> set[str]:
        """Name the shards of the blocks that were skipped in making these examples."""
        return {str(self.windows.locate(block)[0].path) for block in examples.lost}

    def examples_per_pass(self) -> int:
        """Count the examples in the first pass; for a large corpus, estimate them from its first windows."""
        sample = range(min(self.windows.per_pass, _SAMPLED_WINDOWS))
        rows = sum(len(self._plan(window)[1]) for window in sample)
        return round(rows * self.windows.per_pass / len(sample))

    def _plan(self, window: int) -> tuple[Passage, NDArray[np.int64], np.random.Generator, tuple[int, ...]]:
        """Give a window's text, its shuffled rows, the generator that masks them, and its lost blocks."""
        rng, lost = np.random.default_rng([*self._key, window]), set(self.once_lost.get(window, ()))
        text = self.windows.read(window, lost)
        own_tokens = len(text)
        in_one_document = len(text.pair_labels) == 1
        if (
            self._options.pair_task == "nsp"
            and in_one_document
            and (other := self.windows.other_text(window, lost))
        ):
            text = Passage.join([text, other])
        plan = plan_rows(text, own_tokens, self._options, int(rng.integers(1 << 62)), self._space.template)
        return text, plan[rng.permutation(len(plan))], rng, tuple(sorted(lost))


def to_batches(examples: Sequence[PretrainExample], most_rows: int) -> list[Batch]:
    """Group examples, in order, into batches of at most `most_rows`."""
    return [_to_batch(examples[start : start + most_rows]) for start in range(0, len(examples), most_rows)]


def _to_batch(examples: Sequence[PretrainExample]) -> Batch:
    rows, first_lengths, pair_labels = zip(*examples, strict=True)
    cells = np.concatenate(rows)
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    segment_lengths = np.stack([first_lengths, lengths - first_lengths], axis=1).ravel()
    targets = np.flatnonzero(cells[:, 1] != np.iinfo(cells.dtype).max)
    return Batch(
        token_ids=cells[:, 0].astype(np.int64),
        type_ids=np.repeat(np.arange(2 * len(rows)) & 1, segment_lengths),
        lengths=lengths,
        target_positions=targets,
        target_ids=cells[targets, 1].astype(np.int64),
        pair_labels=np.array(pair_labels, np.int64),
        starts_unit=cells[:, 2] > 0,
    )

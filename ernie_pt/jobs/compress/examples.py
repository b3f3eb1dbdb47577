"""The examples that a student learns on: the task's rows, and then others made from unlabelled text."""

import heapq
import logging
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.prepare.corpus import find_files
from ernie_pt.prepare.segment.sentences import sentence_starts
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import require_readable_whole
from ernie_pt.tasks.given.items import examples_of
from ernie_pt.tasks.given.rows import Data, source_of
from ernie_pt.tasks.published import has_columns, with_usual_columns
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.training.dev_split import split_off_dev
from ernie_pt.tasks.training.splits import read_file, read_training
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.lines import STDIN
from ernie_pt.text.source import Source
from ernie_pt.text.texts import read_texts

logger = logging.getLogger(__name__)

MOST_PARAGRAPHS = 1_000_000
_SHORTEST_PIECE, _LONGEST_PIECE, _SAMPLED_LENGTHS = 40, 1500, 2000


class Examples:
    """Distinct examples in a seeded order. Those from text are made only when they are asked for."""

    def __init__(self, entry: TaskEntry, options: CompressOptions) -> None:
        self._random = random.Random(options.seed)
        self.task, rows = _task_rows(entry, options.encoding)
        self.labelled_dev: list[Example] = []
        if entry.dev_ratio and all(each.label is not None for each in rows):
            rows, self.labelled_dev = split_off_dev(self.task, rows, entry.dev_ratio, entry.dev_seed)
        self.files = (
            [Path(each) for each in find_files(options.text, options.save_dir)] if options.text else []
        )
        if STDIN in options.text:
            raise InputError("A run must be able to resume, so --text cannot be standard input. Name a file.")
        plain = []
        for path in self.files:
            if found := _pairs_in(path, self.task, options.encoding):
                rows += found
            else:
                plain.append(path)
        self.rows, self.paragraphs = (
            [replace(each, label=None) for each in rows],
            self._sample(plain, options),
        )
        self._random.shuffle(self.rows)
        if not type_of(self.task).truncates:
            for each in self.rows:
                require_readable_whole(max(each.texts, key=len, default=""), each.place)
        told = 2 if options.pairs or rows else min(type_of(self.task).text_counts)
        self._text_count = len(self.task.text) or told
        if self._text_count not in type_of(self.task).text_counts or (options.pairs and self._text_count < 2):
            raise InputError(f"--pairs does not suit {self.task.name}, which reads one text.")
        if self.paragraphs and self._text_count > 1 and type_of(self.task).head_use != "vectors":
            logger.info("The task reads pairs, so neighbouring sentences of --text are paired.")
        self._made: list[Example] = []
        self._rest = _distinct(chain(self.rows, self._from_text()))

    def set_aside(self, most: int) -> list[Example]:
        """Take a tenth of the examples out, up to `most`."""
        first = self.first(10 * most)
        if len(first) < 2:
            raise InputError(
                "There is one example, and the student needs some to learn on and some to be scored."
            )
        held_out = first[: math.ceil(len(first) / 10)]
        del self._made[: len(held_out)]
        return held_out

    def first(self, count: int | None) -> list[Example]:
        """Give that many examples, or all that there are."""
        self._made += islice(self._rest, None if count is None else max(count - len(self._made), 0))
        if not self._made:
            raise InputError("The files have no text to learn on.")
        return self._made[:count]

    def count_within(self, characters: float, most: int | None) -> int:
        """Count the first examples that together are no longer than this."""
        count = 0
        while count != most and (count < len(self._made) or len(self.first(2 * count + 1)) > count):
            if (characters := characters - length_of(self._made[count])) < 0:
                break
            count += 1
        return count

    def _sample(self, files: Sequence[Path], options: CompressOptions) -> list[str]:
        texts = (read_texts(str(path), "auto", options.text_key, options.encoding) for path in files)
        lines = (line for text in chain.from_iterable(texts) for line in text.splitlines() if line.strip())
        return heapq.nsmallest(MOST_PARAGRAPHS, lines, key=lambda _: self._random.random())

    def _from_text(self) -> Iterator[Example]:
        items = type_of(self.task).items_from_text(self._pieces(), self._text_count)
        return (replace(each, place="--text") for each in examples_of(items, self.task))

    def _pieces(self) -> Iterator[str]:
        """Cut paragraphs between sentences, to lengths like those of the task's own texts if it has any."""
        lengths = [length_of(each) / self._text_count for each in self.rows[:_SAMPLED_LENGTHS]]
        longest = max(min(3 * self.task.max_seqlen, _LONGEST_PIECE), _SHORTEST_PIECE)
        for paragraph in self.paragraphs:
            drawn = _SHORTEST_PIECE * (longest / _SHORTEST_PIECE) ** self._random.random()
            limit, start = self._random.choice(lengths) if lengths else drawn, 0
            for previous, end in pairwise([*sentence_starts(paragraph), len(paragraph)]):
                if end - start > limit and previous > start:
                    yield paragraph[start:previous].strip()
                    start = previous
            yield paragraph[start:].strip()


def length_of(example: Example) -> int:
    """Count an example's characters, which stand in for its tokens."""
    return sum(map(len, example.texts)) + len(example.texts) + sum(map(len, map(str, example.tokenised)))


def has_labels(data: Data, task: Task, encoding: str | None) -> bool:
    """Tell whether a file must have labels: all do but those with the text columns and no other."""
    source = source_of(data, encoding)
    return not has_columns(source, task, labelled=False) or has_columns(source, task, labelled=True)


def _task_rows(entry: TaskEntry, encoding: str | None) -> tuple[Task, list[Example]]:
    is_file = [not (isinstance(each, Path) and each.is_dir()) for each in entry.train]  # and not shards
    files = [each for each, keep in zip(entry.train, is_file, strict=True) if keep]
    labelled = [each for each in files if has_labels(each, entry.task, encoding)]
    task, rows, _ = (
        read_training(replace(entry, train=labelled), encoding) if labelled else (entry.task, [], [])
    )
    for data in files:
        rows += [] if data in labelled else read_file(data, task, False, encoding)[1]
    return task, rows


def _pairs_in(path: Path, task: Task, encoding: str | None) -> list[Example]:
    """Read a file that has both columns of a task on pairs. Any other gives none."""
    source = Source(path, encoding)
    for guess in with_usual_columns([task]):
        if len(guess.text) == 2 and has_columns(source, guess, labelled=False):
            logger.info("%s: pairs, in the columns %s and %s.", path, *guess.text)
            return list(Reading(source, guess, False, needs_id=False).checked())
    return []


def _distinct(examples: Iterator[Example]) -> Iterator[Example]:
    seen = set()
    for example in examples:
        key = tuple(example.texts)
        if example.tokenised or (key not in seen and any(map(str.strip, key))):
            seen.add(key)
            yield example

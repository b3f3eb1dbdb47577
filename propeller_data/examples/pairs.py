"""Cuts a window's documents into rows, and each row into the two segments of its pair task."""

import itertools
import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from propeller_data.batch import NO_PAIR
from propeller_data.options import ExampleOptions
from propeller_data.shards.passage import DOCUMENT, SENTENCE, UNIT, Passage
from propeller_data.tokens import BERT_TEMPLATE, RowTemplate

Row = tuple[int, int, int, int, int]
"""The start and end of the first segment, those of the second (0, 0 if there is none), and the label."""
_SHORT_ROW_CHANCE = 0.1
"""How often a row is made short. Otherwise the rows of every pass would soon end at the same sentences."""


def plan_rows(
    text: Passage, own_tokens: int, options: ExampleOptions, seed: int, template: RowTemplate = BERT_TEMPLATE
) -> NDArray[np.int64]:
    """Make a table of `Row`s that covers the text's first `own_tokens`. The rest only supplies negatives."""
    planner = _Planner(text, options, seed, template)
    rows: list[Row] = []
    for (start, end), label in zip(
        itertools.pairwise(planner.documents), text.pair_labels.tolist(), strict=True
    ):
        if start < own_tokens:
            rows += planner.rows(start, end, label)
    return np.array(rows, np.int64)


class _Planner:
    """The random choices that divide one window's text into rows."""

    def __init__(self, text: Passage, options: ExampleOptions, seed: int, template: RowTemplate) -> None:
        self.documents: list[int] = text.offsets(DOCUMENT).tolist()
        self._sentences: list[int] = text.offsets(SENTENCE).tolist()
        self._unit_starts = (text.boundaries >= UNIT).tobytes()
        self._task = options.pair_task
        if self._task == "nsp" and len(self.documents) == 2:
            self._task = "none"
        self._single_room = options.max_seqlen - template.single_specials
        self._pair_room = options.max_seqlen - template.pair_specials
        self._random = random.Random(seed).random
        self._labels = self._balanced_labels()

    def rows(self, start: int, end: int, given_label: int) -> Iterator[Row]:
        """Yield the rows of one document."""
        second_sentence = self._sentences[bisect_right(self._sentences, start)]
        if self._task == "given" and given_label != NO_PAIR:
            yield self._given_pair(start, second_sentence, end, given_label)
            return
        paired = self._task in ("sop", "nsp") and second_sentence < end
        room = self._pair_room if paired else self._single_room
        # The first row gives up some of the room that the last would leave empty.
        wanted = room - int(self._random() * min(-(end - start) % room, room // 2))
        at = start
        while at < end:
            stop = end if end - at <= room else self._row_end(at, end, wanted, room)
            middle = self._middle(at, stop) if paired else None
            if middle is None:
                yield at, stop, 0, 0, NO_PAIR
            elif next(self._labels):
                yield at, middle, middle, stop, 1
            elif self._task == "sop":
                yield middle, stop, at, middle, 0
            else:
                yield at, middle, *self._negative(start, end, stop - middle, room - (middle - at)), 0
                stop = middle  # the true continuation starts the next row
            at = stop
            wanted = room - int(self._random() * room / 2) if self._random() < _SHORT_ROW_CHANCE else room

    def _balanced_labels(self) -> Iterator[bool]:
        """Yield random labels in opposite pairs, so that half of them are true."""
        while True:
            label = self._random() < 0.5
            yield from (label, not label)

    def _row_end(self, start: int, document_end: int, wanted: int, room: int) -> int:
        """End a row with a sentence or, if that leaves it under half full, with a unit."""
        sentences = self._sentences
        for limit in (start + wanted, start + room):
            last = bisect_right(sentences, limit) - 1
            if 2 * (sentences[last] - start) >= room:
                # A last row of one sentence would have to be paired in mid-sentence.
                leaves_one = sentences[last + 1] == document_end
                if leaves_one and last >= 2 and sentences[last - 2] > start:
                    last -= document_end - sentences[last - 1] <= room
                return sentences[last]
        # Leave the next row more than a scrap of the sentence.
        rest_of_sentence = sentences[last + 1] - start
        end = self._unit_starts.rfind(1, start + 1, start + min(room, rest_of_sentence - room // 4) + 1)
        return end if end > 0 else self._unit_end(start, room)

    def _unit_end(self, start: int, room: int) -> int:
        """Find the last unit boundary within `room` tokens, or cut at `room` if there is none."""
        end = self._unit_starts.rfind(1, start + 1, start + room + 1)
        return end if end > 0 else start + room

    def _middle(self, start: int, end: int) -> int | None:
        """Choose a random sentence boundary within a row, or else a unit boundary near its middle."""
        first, last = bisect_right(self._sentences, start), bisect_left(self._sentences, end)
        if first < last:
            return self._sentences[first + int(self._random() * (last - first))]
        near = start + 1 + int((0.25 + self._random() / 2) * (end - start - 1))
        middle = self._unit_starts.find(1, near, end)
        if middle < 0:
            middle = self._unit_starts.rfind(1, start + 1, near)
        return middle if middle > 0 else None

    def _negative(self, own_start: int, own_end: int, wanted: int, room: int) -> tuple[int, int]:
        """Choose sentences of another document, about `wanted` tokens long so that length is no clue."""
        sentences = self._sentences
        first, last = bisect_left(sentences, own_start), bisect_left(sentences, own_end)
        pick = int(self._random() * (len(sentences) - 1 - (last - first)))
        pick += (last - first) * (pick >= first)
        document_end = self.documents[bisect_right(self.documents, sentences[pick])]
        while sentences[pick] + wanted > document_end and not self._starts_document(sentences[pick]):
            pick -= 1
        start = sentences[pick]
        limit = min(start + room, document_end)
        after = bisect_left(sentences, min(start + wanted, limit))
        ends = [end for end in sentences[after - 1 : after + 1] if start < end <= limit]
        if not ends:
            return start, self._unit_end(start, room)
        return start, min(ends, key=lambda end: abs(end - start - wanted))

    def _starts_document(self, offset: int) -> bool:
        return self.documents[bisect_left(self.documents, offset)] == offset

    def _given_pair(self, start: int, middle: int, end: int, label: int) -> Row:
        """Make a row of a labelled pair. If it does not fit, the longer sentence loses its end first."""
        room = self._pair_room
        first_room = max(room // 2, room - (end - middle))
        first_end = middle if middle - start <= first_room else self._unit_end(start, first_room)
        second_room = room - (first_end - start)
        second_end = end if end - middle <= second_room else self._unit_end(middle, second_room)
        return start, first_end, middle, second_end, label

"""Text as the pipeline handles it: token ids, and before each token the kind of boundary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propeller_data.batch import NO_PAIR
from propeller_data.ragged import offsets_of
from propeller_data.shards.manifest import Counts
from propeller_data.shards.records import Documents

UNIT, SENTENCE, DOCUMENT = 1, 2, 3
"""Each kind of boundary is also one of every lower kind."""


@dataclass(frozen=True)
class Passage:
    """A run of documents. Empty sentences and documents leave no trace in it."""

    token_ids: NDArray[np.integer]
    boundaries: NDArray[np.uint8]
    """[tokens]: the largest thing that starts at each token, or 0."""
    pair_labels: NDArray[np.integer]
    """[documents]: a given label, which only a document of two sentences has, or `NO_PAIR`."""

    @classmethod
    def of(cls, documents: Documents) -> "Passage":
        """Mark where the units, sentences and documents of decoded records start."""
        segs = documents.segs
        boundaries = np.zeros(len(segs) + 1, np.uint8)
        boundaries[1:-1] = segs[1:] != segs[:-1]
        boundaries[offsets_of(documents.sentence_lengths)] = SENTENCE
        offsets = documents.token_offsets()
        boundaries[offsets] = DOCUMENT
        sentences_before = offsets_of(documents.sentence_lengths > 0)[offsets_of(documents.sentence_counts)]
        sentences = sentences_before[1:] - sentences_before[:-1]
        labels = np.where(sentences == 2, documents.pair_labels, NO_PAIR)
        return cls(documents.token_ids, boundaries[:-1], labels[sentences > 0])

    @classmethod
    def join(cls, passages: Sequence["Passage"]) -> "Passage":
        return cls(
            np.concatenate([passage.token_ids for passage in passages]),
            np.concatenate([passage.boundaries for passage in passages]),
            np.concatenate([passage.pair_labels for passage in passages]),
        )

    def __len__(self) -> int:
        return len(self.token_ids)

    def offsets(self, kind: int) -> NDArray[np.int64]:
        """Find where each unit, sentence or document starts, and then the number of tokens."""
        return np.append(np.flatnonzero(self.boundaries >= kind), len(self))

    def part(self, start: int, end: int) -> "Passage":
        """Slice out these tokens. Part of a document becomes a document of its own, without a label."""
        documents = self.offsets(DOCUMENT)
        first = np.searchsorted(documents, start, "right") - 1
        last = np.searchsorted(documents, end) if start < end else first
        whole = (documents[first:last] >= start) & (documents[first + 1 : last + 1] <= end)
        boundaries = self.boundaries[start:end].copy()
        boundaries[:1] = DOCUMENT
        labels = np.where(whole, self.pair_labels[first:last], NO_PAIR)
        return Passage(self.token_ids[start:end], boundaries, labels)

    def counts(self) -> Counts:
        sentences = self.offsets(SENTENCE)
        sentence_counts = np.diff(np.searchsorted(sentences, self.offsets(DOCUMENT)))
        return Counts(
            documents=len(sentence_counts),
            sentences=len(sentences) - 1,
            units=int(np.count_nonzero(self.boundaries)),
            tokens=len(self),
            pairable_documents=int((sentence_counts > 1).sum()),
            labelled_documents=int((self.pair_labels != NO_PAIR).sum()),
            largest_id=int(self.token_ids.max(initial=0)),
        )

"""Turns raw documents into token ids, sentence lengths and masking units."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ernie_pt.prepare.documents import RawDocument
from ernie_pt.prepare.segment.lexicon import Lexicon
from ernie_pt.prepare.segment.sentences import sentence_starts, unwrap
from ernie_pt.prepare.segment.words import ChineseWords, continues_word
from ernie_pt.text.characters import HAN, code_points, kinds_of
from ernie_pt.tokenizer.bulk import BulkEncoder
from propeller_data.shards.records import Document

_LINE_END = re.compile("\n")


@dataclass(frozen=True)
class AnnotatedText:
    """Documents as one text, with its sentences and masking units."""

    text: str
    sentence_starts: NDArray[np.int64]
    first_sentences: NDArray[np.int64]
    """The index of each document's first sentence, and then the number of sentences."""
    continues_unit: NDArray[np.bool_]
    """For each character, whether it is in the same masking unit as the one before."""


def annotate(
    documents: Sequence[RawDocument], chinese_words: ChineseWords, lexicon: Lexicon | None = None
) -> AnnotatedText:
    """Join the documents, and find their sentences and the words and phrases that are masked whole."""
    texts = [
        unwrap(each.text, keep_offsets=bool(each.spans)) if each.split else each.text for each in documents
    ]
    bounds = [0, *itertools.accumulate(len(text) + 1 for text in texts)]
    text = "\n".join([*texts, ""])
    kinds = kinds_of(code_points(text))
    joined = continues_word(text, kinds, bounds, chinese_words)
    held = np.zeros(len(text), bool)
    for start, end in lexicon.find(text) if lexicon else ():
        held[start + 1 : end] = True
    guessed = kinds == HAN
    starts: list[int] = []
    for document, own_text, base in zip(documents, texts, bounds, strict=False):
        for start, end in document.spans:
            held[base + start + 1 : base + end] = True
            for edge in (base + start, base + end):  # a given span knows better than the segmenter
                joined[edge] &= not (guessed[edge] or guessed[edge - 1])
        if document.split:
            starts += [base + start for start in sentence_starts(own_text)]
        else:
            starts += [base, *(base + end.end() for end in _LINE_END.finditer(own_text))]
    kept = np.array(starts)[~held[starts]]  # no sentence starts inside "Yahoo! Japan"
    return AnnotatedText(text, kept, np.searchsorted(kept, bounds), joined | held)


def _starts_of_parts(
    annotated: AnnotatedText, labels: Sequence[int | None], encoder: BulkEncoder
) -> NDArray[np.int64]:
    """Find the parts that are tokenised apart: sentences or, if spaces are in the tokens, whole documents."""
    if not encoder.keeps_spaces:
        return annotated.sentence_starts
    is_pair = [label is not None for label in labels]
    opens_part = np.repeat(is_pair, np.diff(annotated.first_sentences))
    opens_part[annotated.first_sentences[:-1][np.diff(annotated.first_sentences) > 0]] = True
    return annotated.sentence_starts[opens_part]


def encode_annotated(
    annotated: AnnotatedText, labels: Sequence[int | None], encoder: BulkEncoder
) -> list[Document]:
    """Tokenise each document, and number the units of each sentence in `segs`. Drop what has no tokens."""
    ids, starts = encoder.encode(annotated.text, _starts_of_parts(annotated, labels, encoder))
    sentence_bounds = np.append(np.searchsorted(starts, annotated.sentence_starts), len(ids))
    lengths = np.diff(sentence_bounds)
    # A token that lies across two units joins them, and one character can have several tokens.
    opens_unit = ~annotated.continues_unit.take(starts, mode="clip") & (np.diff(starts, prepend=-1) > 0)
    units = np.cumsum(opens_unit, dtype=np.int32)
    segs = units - np.repeat(units[sentence_bounds[:-1][lengths > 0]], lengths[lengths > 0])
    documents = []
    for (first, last), label in zip(
        itertools.pairwise(annotated.first_sentences.tolist()), labels, strict=True
    ):
        start, end = sentence_bounds[first], sentence_bounds[last]
        own_lengths = lengths[first:last][lengths[first:last] > 0]
        if len(own_lengths) > (label is not None):
            documents.append(Document(ids[start:end], segs[start:end], own_lengths, label))
    return documents

"""A held-out file of an embedding task: queries that search all the passages, or pairs with a score."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ernie_pt.tasks.dataset import Dataset, long_examples_note, make_features
from ernie_pt.tasks.embedding.passages import Passages, refuse_ids
from ernie_pt.tasks.embedding.retrieval import Vectors, best_first, cosines, ranks_of, retrieval_score
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Logits, Prediction, rounded
from ernie_pt.tasks.types.embedding import CORRELATIONS, Sides, at_width
from ernie_pt.tasks.types.table import gives_vectors, type_of
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)

_PASSAGES_LISTED = 10


@dataclass(frozen=True)
class HeldOut(Dataset):
    """A labelled file with those of the task's metrics that suit it."""

    metrics: tuple[str, ...]

    @property
    def metric_names(self) -> list[str]:
        return type_of(self.task).metric_names(replace(self.task, metrics=self.metrics))


@dataclass(frozen=True)
class Search(HeldOut):
    """The examples are distinct queries, and a label lists the places of the relevant passages.

    There is a feature for each query, and then one for each passage.
    """

    passage_ids: list[ExampleId]
    twins: dict[int, int]
    """By query, the place of a passage that is the query itself and not relevant. It is never found."""

    def decode(self, logits: Sequence[Logits]) -> list[Prediction]:
        """List each query's nearest passages, and the `ranks` of its relevant ones."""
        vectors, predictions = np.concatenate(logits), []
        for query, scores in zip(self.examples, self._cosines(vectors, None), strict=True):
            places = best_first(scores, _PASSAGES_LISTED)
            ids, nearest = [self.passage_ids[place] for place in places], list(map(rounded, scores[places]))
            found = {"id": query.id, "best": ids[0], "candidates": ids, "scores": nearest}
            predictions.append(found | {"ranks": ranks_of(scores, query.label)})
        for width in self.task.widths:
            narrow = self._cosines(vectors, width)
            for query, prediction, scores in zip(self.examples, predictions, narrow, strict=True):
                prediction[at_width("ranks", width)] = ranks_of(scores, query.label)
        return predictions

    def score(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        def percentage(metric: str, width: int | None) -> float:
            return 100 * retrieval_score(metric, [each[at_width("ranks", width)] for each in predictions])

        main = self.metrics[0]
        scores = {metric: percentage(metric, None) for metric in self.metrics}
        return scores | {at_width(main, width): percentage(main, width) for width in self.task.widths}

    def _cosines(self, vectors: Vectors, width: int | None) -> Iterator[NDArray[np.float32]]:
        count = len(self.examples)
        for query, scores in enumerate(cosines(vectors[:count], vectors[count:], width)):
            if query in self.twins:
                scores[self.twins[query]] = -math.inf
            yield scores


def ready_to_score(dataset: Dataset, passages: Passages | None, tokenizer: ErnieTokenizer) -> Dataset:
    """Turn a file of queries into a search of `passages`, or else of its own positives and negatives.

    A file of another type of task, or without labels, is returned as it is.
    """
    if not gives_vectors(dataset.task) or not dataset.labelled:
        return dataset
    task, are_pairs = dataset.task, not isinstance(dataset.examples[0].label, Sides)
    metrics = _suitable_metrics(task, are_pairs)
    if are_pairs:
        return HeldOut(task, dataset.examples, dataset.features, True, metrics)
    passages = passages or _own_passages(dataset.examples)
    places = {text: place for place, text in enumerate(passages.ids)}
    queries = _distinct_queries(dataset.examples, passages, places)
    twins = {
        number: places[query.texts[0]]
        for number, query in enumerate(queries)
        if query.texts[0] in places and places[query.texts[0]] not in query.label
    }
    texts = [*(query.texts[0] for query in queries), *places]
    features = one_row_each(texts, FeatureMaker(task, tokenizer, training=False))
    too_long = features.count_cut_examples()
    note = f"; {long_examples_note(task, too_long)}" if too_long else ""
    logger.info(f"  {len(queries):,} queries search {len(places):,} passages of {passages.name}{note}.")
    return Search(task, queries, features, True, metrics, list(passages.ids.values()), twins)


def one_row_each(texts: Sequence[str], maker: FeatureMaker) -> PackedFeatures:
    """Make a feature of each text."""
    return PackedFeatures(make_features([Example(0, "", [text]) for text in texts], maker))


def _suitable_metrics(task: Task, are_pairs: bool) -> tuple[str, ...]:
    listed = [name for name in dict.fromkeys(task.metrics) if (name in CORRELATIONS) == are_pairs]
    return tuple(listed) or type_of(task).default_metrics(replace(task, label="score" * are_pairs))


def _own_passages(examples: Sequence[Example]) -> Passages:
    """Collect the positives and negatives. Each text stands in for its id."""
    refuse_ids(examples)
    return Passages("the same file", {text: text for example in examples for text in example.texts[1:]})


def _distinct_queries(
    examples: Sequence[Example], passages: Passages, places: dict[str, int]
) -> list[Example]:
    queries: dict[str, Example] = {}
    for example in examples:
        text, positives = example.texts[0], example.texts[1 : 1 + example.label.positives]
        query = queries.setdefault(text, Example(example.id, example.place, [text], []))
        relevant = {places[passages.text_of(given, example.place)] for given in positives}
        query.label = sorted(relevant.union(query.label))
    return list(queries.values())

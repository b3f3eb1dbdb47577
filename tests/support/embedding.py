"""A made-up embedding task: a query names a filler, and its passage has that filler's partner."""

import numpy as np

from ernie_pt import EncodeOptions, encode
from tests.support.finetuning import COLOURS, FILLERS, NAMES, write_rows

TOPICS = 8
NO_DROPOUT = {"dropout": 0.0}


def _around(random, word, others):
    return " ".join(random.permutation([word, *random.choice(others, random.integers(1, 3))]))


def passage(random, topic):
    return _around(random, FILLERS[TOPICS + topic % TOPICS], COLOURS)


def query_row(random, topic):
    """Make a query with a positive, and up to two hard negatives."""
    negatives = [passage(random, topic + shift) for shift in range(1, 1 + random.integers(3))]
    query = _around(random, FILLERS[topic % TOPICS], NAMES)
    return {"query": query, "positive": passage(random, topic), "negatives": negatives}


def scored_row(random, topic):
    shift = int(random.integers(2))
    query = _around(random, FILLERS[topic % TOPICS], NAMES)
    return {"sentence1": query, "sentence2": passage(random, topic + shift), "score": 5 - 4 * shift}


def made_up(folder, name="search", scored=False, train=21, **settings):
    """Write a task's files into `folder`, and return its entry for a task file."""
    random, entry = np.random.default_rng(0), {"task_type": "embedding"}
    for split, count in (("train", train), ("dev", 4 * TOPICS if scored else TOPICS)):
        rows = [(scored_row if scored else query_row)(random, topic) for topic in range(count)]
        rows = [row | {"negatives": []} for row in rows] if split == "dev" and not scored else rows
        entry[split] = write_rows(folder / f"{name}-{split}.jsonl", rows).name
    return entry | ({"text": ["sentence1", "sentence2"], "label": "score"} if scored else {}) | settings


def vectors(model, texts, **options):
    return encode(EncodeOptions(model=model, texts=texts, fused_ops=False, **options)).vectors

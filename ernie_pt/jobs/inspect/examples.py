"""Examples of a batch as plain JSON, with tokens for ids."""

import itertools
from typing import Any

from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.batch import NO_PAIR, Batch
from propeller_data.ragged import offsets_of


def pretraining_example(batch: Batch, row: int, tokenizer: ErnieTokenizer) -> dict[str, Any]:
    start, end = offsets_of(batch.lengths)[row : row + 2]
    own = (batch.target_positions >= start) & (batch.target_positions < end)
    return {
        "tokens": tokenizer.readable_tokens(batch.token_ids[start:end]),
        "target_positions": (batch.target_positions[own] - start).tolist(),
        "targets": tokenizer.readable_tokens(batch.target_ids[own]),
        "pair_label": None if batch.pair_labels[row] == NO_PAIR else int(batch.pair_labels[row]),
    }


def task_example(batch: TaskBatch, tokenizer: ErnieTokenizer) -> dict[str, Any]:
    """Describe the one example of a batch. A query has a row for each candidate."""
    bounds = itertools.pairwise(offsets_of(batch.lengths))
    targets = [] if batch.targets is None else batch.targets.ravel().tolist()
    return {
        "task": batch.task,
        "rows": [tokenizer.readable_tokens(batch.token_ids[start:end]) for start, end in bounds],
        "targets": targets,
    }

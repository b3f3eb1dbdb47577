"""Runs a written graph beside the model that it came from."""

import numpy as np
from numpy.typing import NDArray

from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.engines.base import Engine
from ernie_pt.model.formats import onnx_folder
from ernie_pt.tasks.batch import TaskBatch

Results = dict[str, NDArray[np.float32]]
_LENGTHS = (5, 9, 12, 33, 140)
"""Rows that share a padded batch, one alone, and one longer than ModernBERT's window."""


def on_random_rows(model: TrainedModel, engine: Engine, outputs: list[str], task: str | None) -> Results:
    """Compute each output on the same few rows. Random words suit every language alike."""
    tokenizer, random = model.tokenizer, np.random.default_rng(0)
    room = model.stored.config.max_position_embeddings - tokenizer.spec.template.pair_specials
    words = [random.integers(len(tokenizer), size=max(min(length, room), 0)) for length in _LENGTHS]
    rows, types = zip(*(tokenizer.build_for_ernie(*np.array_split(each, 2)) for each in words), strict=True)
    lengths = np.array([len(row) for row in rows])
    with engine.running():
        if task:
            reads = (
                np.arange(lengths.sum())
                if model.heads_for(task)[task].reads_tokens
                else lengths.cumsum() - lengths
            )
            ids = {"token_ids": np.concatenate(rows), "type_ids": np.concatenate(types), "lengths": lengths}
            reading = {"reads": reads, "read_counts": np.array([len(reads)])}
            batch = TaskBatch(task=task, **ids, **reading, targets=None, soft_targets=None, weight=1.0)
            return {onnx_folder.LOGITS: engine.head_outputs(batch)}
        results = {onnx_folder.STATES: np.concatenate(engine.states(list(rows)))}
        if onnx_folder.POOLED in outputs:
            results[onnx_folder.POOLED] = engine.pooled(list(rows))
        if onnx_folder.WORD_LOGITS in outputs:
            results[onnx_folder.WORD_LOGITS] = engine.word_logits(rows[1], np.arange(lengths[1]))
        return results


def relative_error(found: Results, expected: Results) -> float:
    """Give the largest of the outputs' errors, each as a share of that output's norm. NaN stays NaN."""
    errors = [
        np.linalg.norm(found[name] - own) / (np.linalg.norm(own) + 1e-12) for name, own in expected.items()
    ]
    return float(np.max(errors))

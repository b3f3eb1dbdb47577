"""Runs an ONNX export in ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.host.cpu import default_threads
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.engines.base import Engine, Ids
from ernie_pt.model.formats import onnx_folder
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.pooling import POOLINGS, States
from ernie_pt.tasks.batch import TaskBatch, spans_of
from ernie_pt.tasks.published import label_order
from ernie_pt.tasks.types.base import Logits
from ernie_pt.text.formats.extras import import_extra

_BATCH_TOKENS = 1024
_PADDING_WORTH_A_RUN = 16
"""The tokens of padding that cost about as much as one more run."""
_ERRORS_ONLY = 4


def import_runtime(name: str) -> Any:
    """Import ONNX Runtime for the model `name`. Its makers' builds would otherwise report their use."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra("onnxruntime", "onnx", name)


class OnnxEngine(Engine):
    def __init__(self, model: TrainedModel, heads: Mapping[str, TaskHead], threads: int | None) -> None:
        self._name, self._heads = model.name, heads
        self._session = _open_session(Path(model.name) / onnx_folder.GRAPH_FILE, threads or default_threads())
        self._outputs = {each.name for each in self._session.get_outputs()}
        # `evaluate --labels` may reorder a head, which cannot change the graph.
        self._orders = {name: label_order(model.tasks[name], head.labels) for name, head in heads.items()}

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()  # a session serves several threads at once

    def states(self, rows: list[Ids], only_first: bool = False) -> list[States]:
        return [each[:1] if only_first else each for each in self._run(onnx_folder.STATES, rows)]

    def pooled(self, rows: list[Ids]) -> States:
        return np.stack(self._run(onnx_folder.POOLED, rows))

    def word_logits(self, row: Ids, places: Ids) -> Logits:
        return self._run(onnx_folder.WORD_LOGITS, [row])[0][places]

    def head_outputs(self, batch: TaskBatch) -> Logits:
        head, spans = self._heads[batch.task], spans_of(batch.lengths)
        rows = [batch.token_ids[span] for span in spans]
        if head.use == "vectors":
            pool = POOLINGS[head.settings.get("pooling", "mean")]
            return np.stack([pool(states, 0) for states in self.states(rows)])
        each = self._run(onnx_folder.LOGITS, rows, [batch.type_ids[span] for span in spans])
        logits = np.concatenate(each)[batch.reads] if head.reads_tokens else np.array(each)
        return logits[:, order] if (order := self._orders[batch.task]) else logits

    def _run(self, output: str, rows: list[Ids], types: list[Ids] | None = None) -> list[States]:
        """Compute one output for each row, without its padding."""
        if output not in self._outputs:
            raise InputError(
                f"{self._name} has no output {output}, only {', '.join(sorted(self._outputs))}. An ONNX "
                "export serves one task, or else gives vectors with --pooling, and fills masks with --logits."
            )
        results: dict[int, States] = {}
        for group in _of_like_length([len(row) for row in rows]):
            ids, mask, segments = np.zeros((3, len(group), len(rows[group[0]])), np.int64)
            for place, index in enumerate(group):
                length = len(rows[index])
                ids[place, :length], mask[place, :length] = rows[index], 1
                segments[place, :length] = types[index] if types else 0
            inputs = {onnx_folder.IDS: ids, onnx_folder.MASK: mask, onnx_folder.TYPES: segments}
            for index, values in zip(group, self._session.run([output], inputs)[0], strict=True):
                results[index] = values[: len(rows[index])] if values.ndim > 1 else values
        return [results[index] for index in range(len(rows))]


def _open_session(graph: Path, threads: int) -> Any:
    runtime = import_runtime(str(graph))
    if not graph.is_file():
        raise InputError(f"{graph} is missing. Copy the whole folder, or export the model again.")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, _ERRORS_ONLY
    try:
        return runtime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower class
        raise InputError(f"{graph} is damaged ({str(error)!r:.200}). Export the model again.") from None


def _of_like_length(lengths: list[int]) -> Iterator[list[int]]:
    """Group the rows' numbers, the longest first. The graph computes its padding, so there must be little."""
    group: list[int] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if group:
            longest = lengths[group[0]]
            padding += longest - lengths[index]
            if padding > _PADDING_WORTH_A_RUN or longest * (len(group) + 1) > _BATCH_TOKENS:
                yield group
                group, padding = [], 0
        group.append(index)
    yield group

"""Task heads, with what the table of types says about each filled in."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.formats.task_heads import TaskHead, head_shapes, read_head_tensors, read_stored_tasks
from ernie_pt.tasks.types.table import TYPES


def make_head(
    task_type: str,
    labels: tuple[str, ...],
    settings: dict[str, Any],
    weight: NDArray[np.float32],
    bias: NDArray[np.float32],
    **san: NDArray[np.float32],
) -> TaskHead:
    """Build a head that carries all that the model and the exports need to know of its type."""
    kind = TYPES[task_type]
    return TaskHead(
        task_type=task_type,
        labels=labels,
        settings=settings,
        weight=weight,
        bias=bias,
        san=san,
        output_names=kind.output_names(labels),
        use=kind.head_use,
        problem_type=kind.problem_type,
    )


def read_heads(folder: Path | None, hidden_size: int) -> dict[str, TaskHead]:
    """Read a model's heads, by task name. A model that was not fine-tuned has none."""
    if folder is None or not (tasks := read_stored_tasks(folder, list(TYPES))):
        return {}
    shapes = {}
    for name, task in tasks.items():
        outputs = len(TYPES[task.task_type].output_names(task.labels))
        shapes[name] = head_shapes(hidden_size, outputs, bool(task.settings.get("san_turns")))
    tensors = read_head_tensors(folder, shapes)
    return {
        name: make_head(task.task_type, task.labels, task.settings, **tensors[name])
        for name, task in tasks.items()
    }

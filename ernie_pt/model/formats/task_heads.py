"""The task heads of a fine-tuned model, in two files beside an ordinary model's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.model.formats.tensor_files import as_float32, read_tensors
from ernie_pt.model.settings import Settings, blame
from ernie_pt.model.tensors import Weights
from propeller_data.atomic import atomic_path
from propeller_data.json_file import read_json_object, write_json
from propeller_data.versions import refuse_newer

TASKS_FILE = "tasks.json"
HEADS_FILE = "task_heads.safetensors"

HeadUse = Literal["rows", "tagging", "span", "vectors"]
"""The kinds of class that hold a head in transformers and PaddleNLP. A head for vectors has no outputs."""

_FORMAT_VERSION = 2  # version 1 does not say how a tagger's text was cut


@dataclass(frozen=True, kw_only=True)
class TaskHead:
    """One task's linear layer. The fields after `bias` follow from its type, and are not stored."""

    task_type: str
    labels: tuple[str, ...]
    settings: Settings
    """How the task's files are read, as JSON values."""
    weight: NDArray[np.float32]
    """[hidden, outputs]"""
    bias: NDArray[np.float32]
    output_names: tuple[str, ...]
    use: HeadUse
    problem_type: str | None
    """The setting by which transformers chooses the loss, and the function that it applies to the outputs."""
    kept_settings: Settings = field(default_factory=dict)
    """Further keys for an export's `config.json`."""
    san: Weights = field(default_factory=dict)
    """The other stored tensors of a SAN head, whose `weight` reads four times the hidden size."""

    @property
    def reads_tokens(self) -> bool:
        """Whether the head reads each token's state, and not a row's pooled state."""
        return self.use != "rows"

    def peer_settings(self) -> Settings:
        """Return the keys that describe this head in an export's `config.json`."""
        settings: Settings = {
            "id2label": dict(enumerate(self.output_names)),
            "label2id": {name: index for index, name in enumerate(self.output_names)},
        }
        if self.problem_type:
            settings["problem_type"] = self.problem_type
        return settings | self.kept_settings


def san_shapes(hidden_size: int) -> dict[str, tuple[int, ...]]:
    """Give the shapes of `TaskHead.san`. The GRU's are PyTorch's."""
    gates = 3 * hidden_size
    return {
        "summary.weight": (hidden_size, 1),
        "summary.bias": (1,),
        "query.weight": (hidden_size, hidden_size),
        "query.bias": (hidden_size,),
        "gru.weight_ih": (gates, hidden_size),
        "gru.weight_hh": (gates, hidden_size),
        "gru.bias_ih": (gates,),
        "gru.bias_hh": (gates,),
    }


def head_shapes(hidden_size: int, outputs: int, is_san: bool) -> dict[str, tuple[int, ...]]:
    """Give the shape of each of a head's tensors."""
    if is_san:
        return {"weight": (4 * hidden_size, outputs), "bias": (outputs,), **san_shapes(hidden_size)}
    return {"weight": (hidden_size, outputs), "bias": (outputs,)}


class PublishedHead(NamedTuple):
    """The task head of a fine-tuned model in a peer's layout."""

    use: HeadUse
    labels: tuple[str, ...]
    """A name for each output."""
    weight: NDArray[np.float32]
    """[hidden, outputs]"""
    bias: NDArray[np.float32]
    settings: Settings
    """The content of its `config.json`."""


class StoredTask(NamedTuple):
    """One entry of `TASKS_FILE`."""

    task_type: str
    labels: tuple[str, ...]
    settings: Settings


def write_heads(folder: Path, heads: dict[str, TaskHead]) -> None:
    """Write the heads' tensors, and then the file that lists their tasks."""
    tensors = {
        f"{name}.{part}": np.ascontiguousarray(array)
        for name, head in heads.items()
        for part, array in {"weight": head.weight, "bias": head.bias, **head.san}.items()
    }
    with atomic_path(folder / HEADS_FILE) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors))
    tasks = {
        name: {"task_type": head.task_type, "labels": head.labels, **head.settings}
        for name, head in heads.items()
    }
    content = {"format_version": _FORMAT_VERSION, "tasks": tasks}
    write_json(folder / TASKS_FILE, content)


def read_stored_tasks(folder: Path, known_types: Sequence[str]) -> dict[str, StoredTask]:
    """Read and check the folder's tasks, by name. There are none if it has no `TASKS_FILE`."""
    if not (folder / TASKS_FILE).is_file():
        return {}
    content = read_json_object(folder / TASKS_FILE)
    version, tasks = content.get("format_version"), content.get("tasks")
    with blame(folder / TASKS_FILE):
        refuse_newer("it", version, _FORMAT_VERSION)
        if type(version) is not int or not isinstance(tasks, dict):
            raise InputError("expected a format_version and an object of tasks.")
        return {name: _stored_task(name, task, known_types) for name, task in tasks.items()}


def read_head_tensors(folder: Path, shapes: dict[str, dict[str, tuple[int, ...]]]) -> dict[str, Weights]:
    """Read the tensors of each task in `shapes`, which gives its `head_shapes`."""
    tensors = read_tensors(folder / HEADS_FILE)
    heads: dict[str, Weights] = {name: {} for name in shapes}
    with blame(folder / HEADS_FILE):
        for name, parts in shapes.items():
            for part, shape in parts.items():
                key = f"{name}.{part}"
                if key not in tensors or tensors[key].shape != shape:
                    raise InputError(
                        f"it lacks the tensor {key!r} of shape {list(shape)}, which {TASKS_FILE} calls for."
                    )
                heads[name][part] = as_float32(key, tensors[key])
    return heads


def _stored_task(name: str, task: object, known_types: Sequence[str]) -> StoredTask:
    if not (
        name.isprintable()
        and isinstance(task, dict)
        and task.get("task_type") in known_types
        and isinstance(task.get("labels"), list)
        and all(isinstance(label, str) for label in task["labels"])
    ):
        raise InputError(f"the task {name!r} needs a known task_type and a list of labels.")
    settings = dict(task)
    return StoredTask(settings.pop("task_type"), tuple(settings.pop("labels")), settings)

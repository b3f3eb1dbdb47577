"""The task heads of a fine-tuned model, in two files beside an ordinary model's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.model.formats.settings import Settings, blame
from ernie_pt.model.formats.tensor_files import as_float32, read_tensors
from propeller_data.atomic import atomic_path
from propeller_data.json_file import read_json_object, write_json
from propeller_data.versions import refuse_newer

TASKS_FILE = "tasks.json"
HEADS_FILE = "task_heads.safetensors"
HEAD_TYPES = ("classification", "regression", "ranking", "tagging", "span")
TOKEN_TYPES = ("tagging", "span")
"""These heads read tokens' states. The others read a row's pooled state."""

_FORMAT_VERSION = 1
_FIXED_OUTPUTS = {"regression": ("score",), "ranking": ("score",), "span": ("start", "end")}


@dataclass(frozen=True, kw_only=True)
class TaskHead:
    task_type: str
    labels: tuple[str, ...]
    settings: Settings
    """How the task's files are read, as JSON values."""
    weight: NDArray[np.float32]
    """[hidden, outputs]"""
    bias: NDArray[np.float32]

    @property
    def output_names(self) -> tuple[str, ...]:
        return _FIXED_OUTPUTS.get(self.task_type, self.labels)

    @property
    def reads_tokens(self) -> bool:
        """Whether the head reads each token's state, and not a row's pooled state."""
        return self.task_type in TOKEN_TYPES

    @property
    def use(self) -> str:
        """The kind of class that holds this head in transformers and PaddleNLP."""
        return self.task_type if self.reads_tokens else "rows"

    def peer_settings(self) -> Settings:
        """For `config.json`. A pipeline leaves the output of a regression as it is, without a sigmoid."""
        names = self.output_names
        settings: Settings = {
            "id2label": dict(enumerate(names)),
            "label2id": {n: i for i, n in enumerate(names)},
        }
        if self.task_type not in TOKEN_TYPES:
            settings["problem_type"] = "single_label_classification" if len(names) > 1 else "regression"
        return settings


def output_count(task_type: str, labels: tuple[str, ...]) -> int:
    return len(_FIXED_OUTPUTS.get(task_type, labels))


def write_heads(folder: Path, heads: dict[str, TaskHead]) -> None:
    tensors = {
        f"{name}.{part}": np.ascontiguousarray(getattr(head, part))
        for name, head in heads.items()
        for part in ("weight", "bias")
    }
    with atomic_path(folder / HEADS_FILE) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors))
    tasks = {
        name: {"task_type": head.task_type, "labels": head.labels, **head.settings}
        for name, head in heads.items()
    }
    content = {"format_version": _FORMAT_VERSION, "tasks": tasks}
    write_json(folder / TASKS_FILE, content)


def read_heads(folder: Path | None, hidden_size: int) -> dict[str, TaskHead]:
    """By task name. A model that was not fine-tuned has none."""
    if folder is None or not (folder / TASKS_FILE).is_file():
        return {}
    content = read_json_object(folder / TASKS_FILE)
    with blame(folder / TASKS_FILE):
        tasks = _checked_tasks(content)
    tensors, heads = read_tensors(folder / HEADS_FILE), {}
    for name, settings in tasks.items():
        task_type, labels = settings.pop("task_type"), tuple(settings.pop("labels"))
        outputs, arrays = output_count(task_type, labels), {}
        for part, shape in (("weight", (hidden_size, outputs)), ("bias", (outputs,))):
            key = f"{name}.{part}"
            with blame(folder / HEADS_FILE):
                if key not in tensors or tensors[key].shape != shape:
                    raise InputError(
                        f"it lacks the tensor {key!r} of shape {list(shape)}, which {TASKS_FILE} calls for."
                    )
                arrays[part] = as_float32(key, tensors[key])
        heads[name] = TaskHead(task_type=task_type, labels=labels, settings=settings, **arrays)
    return heads


def choose_head(heads: dict[str, TaskHead], name: str | None, model: str) -> str:
    """The name of the head that `--task` asks for, or of the only one."""
    if not heads:
        raise InputError(f"{model} has no task head. Train one with ernie-pt finetune.")
    if name is None and len(heads) == 1:
        return next(iter(heads))
    if name is None or name not in heads:
        problem = "several tasks" if name is None else f"no task {name!r}"
        raise InputError(f"{model} has {problem}. Give --task with one of: {', '.join(heads)}.")
    return name


def _checked_tasks(content: Settings) -> dict[str, Settings]:
    version, tasks = content.get("format_version"), content.get("tasks")
    refuse_newer("it", version, _FORMAT_VERSION)
    if type(version) is not int or not isinstance(tasks, dict):
        raise InputError("expected a format_version and an object of tasks.")
    for name, task in tasks.items():
        if not (
            name.isprintable()
            and isinstance(task, dict)
            and task.get("task_type") in HEAD_TYPES
            and isinstance(task.get("labels"), list)
            and all(isinstance(label, str) for label in task["labels"])
        ):
            raise InputError(f"the task {name!r} needs a known task_type and a list of labels.")
    return tasks

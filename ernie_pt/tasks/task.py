"""A task: what a model remembers about it, and what a run needs besides."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

from ernie_pt.errors import InputError
from ernie_pt.model.formats.task_heads import TASKS_FILE, TaskHead
from ernie_pt.tasks.given.rows import Data
from propeller_data.options import PairTask

MASKED_WORDS = "mlm"
"""The `task_type` of the side task that trains the word head. It has no entry in the table of types."""

Cut = Literal["words", "characters", "characters_and_spaces", "chinese_words", "spaces"]
"""The ways in which a tagger cuts plain text."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """All that is needed to read a task's files and to name its head's outputs."""

    name: str
    task_type: str
    labels: tuple[str, ...] = ()
    """The label names. They are empty until found in the data, unless the task file lists them."""
    numbered_labels: bool = False
    """Whether a file may give a label's position in place of its name, as it may if they were listed."""
    metrics: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    label: str = ""
    id: str = ""
    group: str = ""
    """`text`, `label`, `id` and `group` name columns."""
    columns: tuple[str, ...] = ()
    """The columns of a table that has no header."""
    data_format: str = ""
    """MT-DNN's name for the layout of a row, in lower case."""
    max_seqlen: int = 512
    max_answer_len: int = 30
    may_abstain: bool = False
    """Whether training had questions without an answer."""
    cut: str = ""
    """The `Cut` of the training text. It is empty until found in the data, and in a head of version 1."""
    end_included: bool = False
    """Whether an entity's end offset is its last character, and not the one after that."""

    @property
    def is_masked_words(self) -> bool:
        """Whether this is the side task, which has no labelled examples and no head of its own."""
        return self.task_type == MASKED_WORDS

    def settings(self) -> dict[str, Any]:
        """Return what a stored head holds besides its type, labels and tensors."""
        return {name: getattr(self, name) for name in _SETTINGS}

    @classmethod
    def from_head(cls, name: str, head: TaskHead) -> "Task":
        """Rebuild the task that a stored head was trained for, and check its settings."""
        values: dict[str, Any] = {}
        for key, default in _SETTINGS.items():
            value = head.settings.get(key, default)
            if isinstance(value, list) and all(isinstance(item, str) for item in value):
                value = tuple(value)
            is_unknown = key == "cut" and value not in ("", *get_args(Cut))
            if type(value) is not type(default) or (type(value) is int and value < 1) or is_unknown:
                raise InputError(f"{TASKS_FILE}: {key} of the task {name!r} cannot be {value!r:.60}.")
            values[key] = value
        return cls(name=name, task_type=head.task_type, labels=head.labels, **values)


_SETTINGS = {each.name: each.default for each in fields(Task)[3:]}
"""The defaults of the fields after `labels`, which a stored head keeps as its settings."""


@dataclass(frozen=True, kw_only=True)
class TaskEntry:
    """One entry of a task file: a task, its files, and how it is trained."""

    task: Task
    train: list[Data] = field(default_factory=list)
    dev: dict[str, Data] = field(default_factory=dict)
    test: dict[str, Data] = field(default_factory=dict)
    """`dev` and `test` are by data set name: the task's own, or `task_variant`."""
    soft_labels: list[Path] = field(default_factory=list)
    dropout: float | None = None
    kd_loss: str = "kl"
    adv_loss: str = "symkl"
    pair_task: PairTask = "none"
    rates: tuple[float, ...] = ()
    epochs: float | None = None
    """`rates` and `epochs` are for a comparison, which trains each task alone."""

    def with_lengths(self, max_seqlen: int, max_answer_len: int | None) -> "TaskEntry":
        """Give the task the lengths that a run's options set."""
        answer = max_answer_len or self.task.max_answer_len
        return replace(self, task=replace(self.task, max_seqlen=max_seqlen, max_answer_len=answer))

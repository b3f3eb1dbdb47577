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

MOST_SAN_TURNS = 100

Cut = Literal["words", "characters", "characters_and_spaces", "chinese_words", "spaces"]
"""The ways in which a tagger cuts plain text."""
POOLINGS = ("mean", "cls")
"""The ways in which an embedding task makes a vector, the usual one first."""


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
    label_columns: tuple[str, ...] = ()
    """In place of `label`, a column of 0 and 1 for each label."""
    separator: str = ""
    """What stands between the labels of one cell. It is empty until found in the data."""
    threshold: float = 0.0
    """The score above which a label is predicted, if the task file fixes it."""
    thresholds: dict[str, float] | None = None
    """Otherwise each label's own, once they have been tuned on the dev set."""
    san_turns: int = 0
    """How often a SAN head reads the premise; 0 for a linear head."""
    san_last_turn: bool = False
    """Whether a SAN head answers by its last turn, and not by the mean of all."""
    negatives: tuple[str, ...] = ()
    """The columns of an embedding task's hard negatives, if they have no usual name."""
    pooling: str = ""
    """One of `POOLINGS`. It is empty until taken from the model, unless the task file names it."""
    widths: tuple[int, ...] = ()
    """The nested widths at which its vectors are also trained, rising."""

    @property
    def is_masked_words(self) -> bool:
        """Whether this is the side task, which has no labelled examples and no head of its own."""
        return self.task_type == MASKED_WORDS

    def settings(self) -> dict[str, Any]:
        """Return what a stored head holds besides its type, labels and tensors."""
        values = {name: getattr(self, name) for name in _SETTINGS}
        return {
            name: v for name, v in values.items() if name not in _LEFT_OUT_IF_UNSET or v != _SETTINGS[name]
        }

    @classmethod
    def from_head(cls, name: str, head: TaskHead) -> "Task":
        """Rebuild the task that a stored head was trained for, and check its settings."""
        values: dict[str, Any] = {}
        for key, default in _SETTINGS.items():
            value = head.settings.get(key, default)
            if isinstance(value, list) and all(_is_item_of(key, item) for item in value):
                value = tuple(value)
            if not _is_valid(key, value, default):
                raise InputError(f"{TASKS_FILE}: {key} of the task {name!r} cannot be {value!r:.60}.")
            values[key] = value
        return cls(name=name, task_type=head.task_type, labels=head.labels, **values)


_SETTINGS = {each.name: each.default for each in fields(Task)[3:]}
"""The defaults of the fields after `labels`, which a stored head keeps as its settings."""
_LEFT_OUT_IF_UNSET = (
    *("label_columns", "separator", "threshold", "thresholds", "san_turns", "san_last_turn"),
    *("negatives", "pooling", "widths"),
)


def _is_valid(key: str, value: Any, default: Any) -> bool:
    if key == "thresholds" and isinstance(value, dict):
        return all(type(each) in (int, float) and 0 <= each <= 1 for each in value.values())
    if type(value) is not type(default):
        return False
    if key == "san_turns":
        return bool(0 <= value <= MOST_SAN_TURNS)
    if key == "pooling":
        return value in ("", *POOLINGS)
    if key == "threshold":
        return bool(0 <= value <= 1)
    return value in ("", *get_args(Cut)) if key == "cut" else type(value) is not int or value >= 1


def _is_item_of(key: str, item: object) -> bool:
    return type(item) is int and item > 0 if key == "widths" else isinstance(item, str)


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """How an embedding task trains."""

    scale: float = 20.0
    """The factor of the cosines in the loss: 1 / temperature."""
    mine_negatives: int = 0
    """How many hard negatives the starting model finds for each query."""
    mine_margin: float | None = None
    """If set, their cosine is at least this far below that of the query's positives."""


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
    passages: Data | None = None
    contrast: Contrast = Contrast()
    """`passages` and `contrast` are for an embedding task."""
    rates: tuple[float, ...] = ()
    epochs: float | None = None
    """`rates` and `epochs` are for a comparison, which trains each task alone."""
    class_weights: dict[str, float] | Literal["balanced"] | None = None
    """The factor of each label's loss. Reading the training data fills in every label's."""
    dev_ratio: float = 0.0
    dev_seed: int = 0
    """`dev_ratio` of the training examples, chosen by `dev_seed`, take the place of a dev file."""

    def with_lengths(self, max_seqlen: int, max_answer_len: int | None) -> "TaskEntry":
        """Give the task the lengths that a run's options set."""
        answer = max_answer_len or self.task.max_answer_len
        return replace(self, task=replace(self.task, max_seqlen=max_seqlen, max_answer_len=answer))

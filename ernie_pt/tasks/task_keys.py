"""The keys of a task file that only some types of task take."""

from dataclasses import replace
from typing import Any

from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import TaskType
from ernie_pt.tasks.types.label_sets import SPACE
from ernie_pt.tasks.types.table import TYPES
from ernie_pt.text.yaml_file import Section

SAN_TURNS = 5
"""MT-DNN's default."""


def with_head_keys(task: Task, section: Section, kind: TaskType) -> Task:
    """Add how a set of labels is read and decided, and whether the head is a SAN."""
    if section.switch("enable_san"):
        _require(section, "enable_san", kind, "takes_san")
        if len(task.text) != 2:
            raise section.error("enable_san", "the SAN head compares two texts, and this task has one.")
        task = replace(task, san_turns=SAN_TURNS)
    for key in ("separator", "threshold"):
        if key in section.nodes:
            _require(section, key, kind, "takes_label_sets")
    separator = section.text("separator") or "".join(section.value("separator") or "").replace(" ", SPACE)
    if "separator" in section.nodes and not separator:
        raise section.error("separator", "separator is empty. Put it in quotes, as in `separator: '|'`.")
    task = replace(task, separator=separator, threshold=section.number("threshold", 1e-6, 1 - 1e-6) or 0.0)
    columns = tuple(section.texts("label"))
    if len(columns) < 2:
        return task
    if len(set(columns)) < len(columns) or set(task.labels or columns) != set(columns):
        raise section.error("label", "the columns in label are the labels. List each once, and no others.")
    return replace(task, label="", label_columns=columns, labels=task.labels or columns)


def training_keys(section: Section, kind: TaskType | None) -> dict[str, Any]:
    """Read the class weights and the dev split, as fields of `TaskEntry`."""
    ratio, seed = section.number("dev_ratio", 0, 0.9) or 0.0, section.number("dev_seed", 0, 2**32) or 0
    if ratio and not kind:
        raise section.error("dev_ratio", "dev_ratio is only for labelled tasks.")
    if ratio and (section.is_section("dev") or section.text("dev")):
        raise section.error("dev_ratio", "dev_ratio takes the place of `dev`. Give only one of them.")
    return {"dev_ratio": ratio, "dev_seed": int(seed), "class_weights": _class_weights(section, kind)}


def _class_weights(section: Section, kind: TaskType | None) -> dict[str, float] | str | None:
    key = "class_weights"
    if not section.is_section(key) and not section.texts(key):
        return None
    _require(section, key, kind, "takes_class_weights")
    if not section.is_section(key):
        if section.texts(key) != ["balanced"]:
            raise section.error(key, f"{key} must be `balanced`, or labels with weights, as in {{spam: 10}}.")
        return "balanced"
    weights = section.section(key)
    return {name: weight for name in weights.nodes if (weight := weights.number(name, 0, 1e6)) is not None}


def _require(section: Section, key: str, kind: TaskType | None, ability: str) -> None:
    if not getattr(kind, ability, False):
        suited = [name for name, each in TYPES.items() if getattr(each, ability)]
        raise section.error(key, f"{key} is only for {', '.join(suited)}.")

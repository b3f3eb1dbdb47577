"""The teacher's task: which of its heads is kept, and how the task's files are read for it."""

from dataclasses import dataclass, replace

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.jobs.use.chosen_task import ready_task
from ernie_pt.model.formats.sentence_modules import SentenceModules, has_modules
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.runs.folder import BEST_FOLDER
from ernie_pt.tasks.given.tasks import file_or_tasks
from ernie_pt.tasks.heads import make_head
from ernie_pt.tasks.published import in_label_order
from ernie_pt.tasks.task import POOLINGS, Task, TaskEntry
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.types.table import TYPES, type_of
from ernie_pt.text.source import listing

_OF_THE_FILES = (
    *("text", "label", "id", "group", "columns", "data_format", "label_columns", "negatives"),
    *("end_included", "metrics"),
)
_IF_GIVEN = ("cut", "separator")


@dataclass(frozen=True)
class TaughtTask:
    model: TrainedModel
    head: TaskHead
    entry: TaskEntry
    """The task, with the task file's data if there is one."""
    modules: SentenceModules | None
    """Those of a sentence-transformers model, which the student keeps."""


def open_model(name: str, options: CompressOptions) -> TrainedModel:
    """Open the teacher or a student, which the run must not write over."""
    model, out = TrainedModel.open(name), options.save_dir.resolve()
    if model.stored.folder and model.stored.folder.resolve() in (out, out / BEST_FOLDER):
        raise InputError(f"This run would write over {name}. Choose another --save_dir.")
    if model.stored.config.causal:
        raise InputError(f"{name} is a causal model, and compress needs a masked one. Use ernie-pt distill.")
    return model


def open_teacher(options: CompressOptions) -> TaughtTask:
    """Open the teacher, and settle the task that it is to teach."""
    entry = _chosen_entry(options)
    model, modules = open_model(options.model, options), None
    heads = model.published_heads or model.tasks
    if not heads and model.stored.folder and has_modules(model.stored.folder):
        modules = choose_modules(model, "auto", False, options.max_seqlen)
        heads = _vector_heads(model, modules)
    if not heads:
        raise InputError(
            f"{model.name} has no task to teach. {model.unread and model.unread + ' '}Fine-tune it first, "
            "or use ernie-pt distill for a student that is not tied to a task."
        )
    name = _chosen_head(model, heads, options.task, entry)
    head = heads[name]
    if head.san:
        raise InputError(f"{name} has a SAN head, which cannot be served. Train it without enable_san.")
    task = ready_task(model, Task.from_head(name, head), head, options.max_seqlen)
    if entry is None:
        return TaughtTask(model, head, TaskEntry(task=task), modules)
    given = entry.task
    if given.labels:
        if not (ordered := in_label_order(head, given.labels)):
            raise InputError(f"The labels of {given.name} must be the teacher's: {listing(head.labels)}.")
        head, task = ordered, replace(task, labels=ordered.labels, numbered_labels=True)
    own = {key: getattr(given, key) for key in _OF_THE_FILES}
    own |= {key: getattr(given, key) for key in _IF_GIVEN if getattr(given, key)}
    return TaughtTask(model, head, replace(entry, task=replace(task, name=given.name, **own)), modules)


def _chosen_entry(options: CompressOptions) -> TaskEntry | None:
    if options.tasks is None:
        return None
    entries = read_task_file(file_or_tasks(options.tasks), options.data_dir)
    named = {each.task.name: each for each in entries if not each.task.is_masked_words}
    if len(named) == 1 or options.task in named:
        return named.get(options.task or "") or next(iter(named.values()))
    raise InputError(
        f"compress keeps one task of {options.tasks}. Give --task with one of: {', '.join(named)}."
    )


def _chosen_head(
    model: TrainedModel, heads: dict[str, TaskHead], wanted: str | None, entry: TaskEntry | None
) -> str:
    """Find the head by name, or else the only one that suits. A published head serves as several types."""
    suited = [name for name, head in heads.items() if not entry or head.task_type == entry.task.task_type]
    if entry and not suited:
        kinds = " or ".join(dict.fromkeys(head.task_type for head in heads.values()))
        raise InputError(f"{entry.task.name} is {entry.task.task_type}, but {model.name} does {kinds}.")
    name = wanted or (entry.task.name if entry else None)
    if name and name in suited:
        return name
    is_unnamed = not wanted or (entry and wanted == entry.task.name)
    if is_unnamed and (len(suited) == 1 or model.published_heads):
        return suited[0]
    raise InputError(f"Name the task of {model.name} with --task: one of {', '.join(suited)}.")


def _vector_heads(model: TrainedModel, modules: SentenceModules) -> dict[str, TaskHead]:
    """Give a sentence-transformers model the task that its modules stand for."""
    pooling = "+".join(modules.poolings)
    if pooling not in POOLINGS:
        raise InputError(f"{model.name} pools by {pooling}, and compress knows {' and '.join(POOLINGS)}.")
    name = next(name for name, kind in TYPES.items() if kind.head_use == "vectors")
    task = Task(name=name, task_type=name, pooling=pooling, max_seqlen=model.row_length(modules.max_seqlen))
    task = replace(task, text=type_of(task).text_columns)
    weight = np.zeros((model.stored.config.hidden_size, 0), np.float32)
    return {name: make_head(name, (), task.settings(), weight, np.zeros(0, np.float32))}

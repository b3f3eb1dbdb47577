"""A head from transformers or PaddleNLP as a task. It states neither its type nor its files' columns."""

from collections.abc import Sequence
from dataclasses import replace

from ernie_pt.errors import InputError
from ernie_pt.model.formats.task_heads import PublishedHead, TaskHead
from ernie_pt.tasks.heads import make_head
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import TaskType
from ernie_pt.tasks.types.entities import as_bio
from ernie_pt.tasks.types.table import TYPES, type_of
from ernie_pt.text.source import Source, listing

OWN_TAGS = "ernie_pt_tags"
"""The key of `config.json` that holds a tagger's own tags, when `id2label` has their BIO forms."""
DECIDING = {"threshold": "ernie_pt_threshold", "thresholds": "ernie_pt_thresholds"}
"""The keys of `config.json` that hold a multi-label task's thresholds, by the task's own names for them."""

_KEPT_KEYS = ("sbert_ce_default_activation_function", "sentence_transformers")
"""They say which function sentence-transformers applies to a cross-encoder's score."""
_USUAL_TEXTS: dict[str, tuple[tuple[str, ...], ...]] = {
    "rows": (
        *(("text", "text_pair"), ("text_a", "text_b"), ("text1", "text2"), ("sentence1", "sentence2")),
        *(("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")),
        *(("query", "passage"), ("query", "document"), ("sentence",), ("text_a",)),
    ),
    "tagging": (("words",), ("text",), ("sentence",)),
}
_USUAL_LABELS = {"rows": ("score",), "tagging": ("ner_tags", "labels")}
"""By the use of a head, the columns to look for besides those of its type."""


def heads_by_type(head: PublishedHead, max_seqlen: int) -> dict[str, TaskHead]:
    """Read the head as each type of task that it can serve. One score may be a regression or a ranking."""
    labels, problem = _own_labels(head), head.settings.get("problem_type") if head.use == "rows" else None
    kinds = {name: kind for name, kind in TYPES.items() if _serves(head, kind, problem)}
    if not kinds:
        kind = f" for {problem!r:.40}" if problem else ""
        raise InputError(f"Its head has {len(labels)} outputs{kind}, and ernie-pt has no such type of task.")
    if len(set(labels)) < len(labels):
        raise InputError(f"Its head gives one name to several outputs: {listing(labels)}.")
    # A data set's numbers need not be in the order of the model's names.
    is_unnamed = labels == tuple(f"LABEL_{index}" for index in range(len(labels)))
    settings = {"max_seqlen": max_seqlen, "numbered_labels": is_unnamed}
    settings |= {name: head.settings[key] for name, key in DECIDING.items() if key in head.settings}
    return {
        name: replace(
            make_head(name, labels if kind.has_classes else (), settings, head.weight, head.bias),
            # An export then behaves as the original does.
            output_names=labels,
            problem_type=problem,
            kept_settings={key: head.settings[key] for key in _KEPT_KEYS if key in head.settings},
        )
        for name, kind in kinds.items()
    }


def in_label_order(head: TaskHead, labels: Sequence[str]) -> TaskHead | None:
    """Reorder the head's outputs to follow `labels`, or return None if those are not its labels."""
    if not TYPES[head.task_type].has_classes:
        return replace(head, labels=tuple(labels))
    if not (order := label_order(head, labels)):
        return None
    names = tuple(labels)
    return replace(
        head, labels=names, output_names=names, weight=head.weight[:, order], bias=head.bias[order]
    )


def label_order(head: TaskHead, labels: Sequence[str]) -> list[int]:
    """Find the head's output for each of `labels`. The list is empty unless those are its classes."""
    places = {label.casefold(): index for index, label in enumerate(head.labels)}
    exact = {label: index for index, label in enumerate(head.labels)}
    order = [exact.get(label, places.get(label.casefold(), -1)) for label in labels]
    is_whole = sorted(order) == list(range(len(head.labels)))
    return order if is_whole and TYPES[head.task_type].has_classes else []


def with_usual_columns(tasks: Sequence[Task]) -> list[Task]:
    """List each task under each usual set of text columns, with pairs before single texts."""
    guesses = [replace(task, text=task.text or type_of(task).text_columns) for task in tasks]
    guesses += [
        replace(task, text=text)
        for task in tasks
        for text in _USUAL_TEXTS.get(type_of(task).head_use, ())
        if not task.text and len(text) in type_of(task).text_counts
    ]
    return sorted(guesses, key=lambda task: -len(task.text))


def fit_to_file(tasks: Sequence[Task], source: Source, labelled: bool) -> Task:
    """Choose the one of a head's tasks whose usual columns the file has, and name those that are unset.

    A pair goes before a single text. If none is found, the first task gets its type's own columns.
    """
    usual = replace(tasks[0], text=tasks[0].text or type_of(tasks[0]).text_columns)
    task = next((each for each in with_usual_columns(tasks) if has_columns(source, each, False)), usual)
    kind = type_of(task)
    names = [task.label] if task.label else [kind.label_column, *_USUAL_LABELS.get(kind.head_use, ())]
    choices = [replace(task, label=name) for name in names]
    return next((each for each in choices if labelled and has_columns(source, each, True)), choices[0])


def in_layout_of(source: Source, task: Task, labelled: bool) -> Task:
    """Give the task the columns of a held-out file, if it lacks the task's own and the type knows them."""
    others = type_of(task).other_layouts(task)
    choices = (task, *others) if others else ()
    return next((each for each in choices if has_columns(source, each, labelled)), task)


def _serves(head: PublishedHead, kind: TaskType, problem_type: str | None) -> bool:
    count = len(head.labels)
    fits = count > 1 if kind.has_classes else count == len(kind.output_names(()))
    return fits and kind.head_use == head.use and (count == 1 or problem_type in (None, kind.problem_type))


def _own_labels(head: PublishedHead) -> tuple[str, ...]:
    """Restore the tags that an export renamed, unless the model has had new ones since."""
    own = head.settings.get(OWN_TAGS)
    if isinstance(own, list) and all(isinstance(tag, str) for tag in own) and as_bio((*own,)) == head.labels:
        return tuple(own)
    return head.labels


def has_columns(source: Source, task: Task, labelled: bool) -> bool:
    """Tell whether the file's first record has every column that the task reads."""
    file = DataFile(source, task, labelled, needs_id=False)
    try:
        records = file.first_records
    except InputError:  # if the guess is not the cause, the reading itself will say so
        return False
    return bool(records) and all(name in record for record in (records or [])[:1] for name in file.wanted)

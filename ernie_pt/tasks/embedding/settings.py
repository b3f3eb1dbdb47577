"""The keys of a task file that only an embedding task has."""

from dataclasses import replace
from pathlib import Path

from ernie_pt.tasks.given.rows import Rows
from ernie_pt.tasks.task import POOLINGS, Contrast, TaskEntry
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.text.yaml_file import Section

KEYS = ("negatives", "passages", "pooling", "widths", "scale", "mine_negatives", "mine_margin")


def with_embedding_keys(entry: TaskEntry, section: Section, rows: dict[str, Rows]) -> TaskEntry:
    """Read `KEYS` into the entry of an embedding task, and refuse them in any other."""
    if not gives_vectors(entry.task):
        if given := [key for key in KEYS if key in section.nodes]:
            raise section.error(given[0], f"{given[0]} is only for task_type embedding.")
        return entry
    pooling, passages = section.text("pooling").lower(), section.text("passages")
    task = replace(
        entry.task,
        negatives=tuple(section.texts("negatives")),
        pooling=pooling and section.require_among("pooling", pooling, POOLINGS),
        widths=tuple(sorted(set(_whole_numbers(section, "widths", section.texts("widths"), 1)))),
    )
    mined = _whole_numbers(section, "mine_negatives", [section.text("mine_negatives") or "0"], 0)[0]
    contrast = Contrast(
        scale=section.number("scale", 0.01, 1000) or Contrast.scale,
        mine_negatives=mined,
        mine_margin=section.number("mine_margin", -2, 2),
    )
    found = (rows.get(passages) or section.file("passages", passages)) if passages else None
    entry = replace(entry, task=task, contrast=contrast, passages=found)
    _refuse_clashes(entry, section)
    return entry


def shard_folders(entry: TaskEntry) -> list[Path]:
    """List the folders of shards that an embedding task trains on, in place of labelled files."""
    folders = [data for data in entry.train if isinstance(data, Path) and data.is_dir()]
    return folders if gives_vectors(entry.task) else []


def _refuse_clashes(entry: TaskEntry, section: Section) -> None:
    folders, mines = shard_folders(entry), entry.contrast.mine_negatives
    if 0 < len(folders) < len(entry.train):
        raise section.error("train", "train names both shards and labelled files. Make a task of each.")
    for key, is_set in (("negatives", entry.task.negatives), ("mine_negatives", mines)):
        if is_set and (folders or entry.task.label):
            data = "shards" if folders else "pairs with a score"
            raise section.error(key, f"{key} is for queries with positives, and this task has {data}.")
    if folders and (entry.task.label or entry.dev_ratio):
        key = "label" if entry.task.label else "dev_ratio"
        raise section.error(key, f"{key} is for labelled files, and this task trains on shards.")
    if entry.contrast.mine_margin is not None and not mines:
        raise section.error("mine_margin", "mine_margin needs mine_negatives, the number to mine.")


def _whole_numbers(section: Section, key: str, texts: list[str], least: int) -> list[int]:
    for text in texts:
        if not (text.isdecimal() and len(text) < 7 and int(text) >= least):
            raise section.error(key, f"{key} has {text!r:.40}, but takes whole numbers from {least}.")
    return list(map(int, texts))

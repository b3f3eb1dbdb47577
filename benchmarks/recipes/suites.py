"""How well models fine-tune on a language's suite of public tasks, by which a recipe is judged.

    python -m benchmarks.recipes.suites DATA en MODEL... --out FOLDER [--seeds 0 1 2] [--held_back]

DATA has a folder for each task of SUITES and HELD_BACK, with its train and dev files. The first model is the
one that the others are measured against. Runs in FOLDER are reused.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from benchmarks.finetune.runs import compare_models

Entries = dict[str, dict[str, Any]]

SETTINGS: dict[str, Any] = {"lr": [3e-4], "epochs": 3, "bsz": 32, "dropout": 0.1}
LENGTH = 64
LONG_TASKS = {"cmrc": 256}
"""The row length of the tasks whose passages need more than LENGTH."""


def task(folder: str, task_type: str, suffix: str = "jsonl.gz", **settings: Any) -> dict[str, Any]:
    """Make a task file's entry, with paths that start in DATA."""
    files = {split: f"{folder}/{split}.{suffix}" for split in ("train", "dev")}
    return {"task_type": task_type, **files, **settings}


def pairs(folder: str, task_type: str) -> dict[str, Any]:
    return task(folder, task_type, text=["text_a", "text_b"])


def tagging(folder: str, **settings: Any) -> dict[str, Any]:
    return task(folder, "tagging", lr=[3e-4, 1e-3], **settings)


SUITES: dict[str, Entries] = {
    "en": {
        "stsb": task("STS-B", "regression", "tsv", text=["sentence1", "sentence2"], label="score"),
        "qnli": pairs("QNLI", "classification"),
        "sick": pairs("SICK", "classification"),
        "pos": tagging("UD-EWT-POS", epochs=2),
        "uneren": tagging("UNER-en"),
    },
    "zh": {
        "stsbzh": pairs("STS-B-zh", "regression"),
        "ocnli": pairs("OCNLI", "classification"),
        "unerzh": tagging("UNER-zh"),
        "tnews": task("TNEWS", "classification"),
    },
}
HELD_BACK: dict[str, Entries] = {
    "en": {
        "sst2": task("SST-2", "classification", "tsv", text="sentence", epochs=1),
        "mrpc": task("MRPC", "classification", "tsv", text=["#1 String", "#2 String"], label="Quality"),
        "wikiqa": task("WikiQA", "ranking", epochs=1),
    },
    "zh": {
        "chnsenti": task("ChnSentiCorp", "classification", "tsv", text="text_a", epochs=2),
        "cmrc": task("CMRC2018", "span", epochs=1),
    },
}
"""Tasks on which no recipe is tuned. They show whether a gain on a suite holds elsewhere.

The larger ones have fewer epochs, so that each costs about as much as a task of the suites.
"""


@dataclass
class Options:
    data: tyro.conf.Positional[Path]
    language: tyro.conf.Positional[Literal["en", "zh"]]
    models: tyro.conf.Positional[list[str]]
    """Model folders, Hugging Face names or checkpoint folders."""
    out: Path
    held_back: bool = False
    """Run the language's held-back tasks instead of its suite."""
    only: tuple[str, ...] = ()
    """Run just these tasks."""
    seeds: tuple[int, ...] = (0,)
    lr: float | None = None
    """One rate for every task, for a model wider than the small ones that the suites' own rates suit."""
    random_weights: bool = False
    precision: Literal["fp32", "bf16", "fp16"] | None = None
    threads: int | None = None


def main(options: Options) -> None:
    known = (HELD_BACK if options.held_back else SUITES)[options.language]
    if unknown := [name for name in options.only if name not in known]:
        raise SystemExit(f"--only names {unknown[0]}, but the tasks are {', '.join(known)}.")
    by_length: dict[int, Entries] = {}
    for name in options.only or known:
        files = {split: str(options.data.resolve() / known[name][split]) for split in ("train", "dev")}
        rate = {"lr": [options.lr]} if options.lr else {}
        by_length.setdefault(LONG_TASKS.get(name, LENGTH), {})[name] = known[name] | files | rate
    given = {name: getattr(options, name) for name in ("seeds", "random_weights", "precision", "threads")}
    for length, entries in by_length.items():
        compare_models(options.models, entries, options.out, max_seqlen=length, **SETTINGS, **given)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

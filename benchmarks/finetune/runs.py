"""What the fine-tuning benchmarks share: the public tasks, comparisons, and processes that are timed once."""

import gzip
import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ernie_pt.jobs.compare.options import CompareOptions
from ernie_pt.jobs.compare.table import format_comparison

MODEL = "google/bert_uncased_L-2_H-128_A-2"
RATE, BATCH, LENGTH = 3e-4, 32, 128
EPOCHS = {"mrpc": 4, "stsb": 4, "sst2": 2, "wnut": 4, "chnsenti": 2}
_TASKS: dict[str, dict[str, Any]] = {
    "mrpc": {"folder": "MRPC", "text": ["#1 String", "#2 String"], "label": "Quality"},
    "stsb": {
        "folder": "STS-B",
        "task_type": "regression",
        "text": ["sentence1", "sentence2"],
        "label": "score",
    },
    "sst2": {"folder": "SST-2", "text": ["sentence"], "label": "label"},
    "wnut": {
        "folder": "WNUT17",
        "task_type": "tagging",
        "train": "wnut17train.conll",
        "dev": "emerging.dev.conll",
    },
    "chnsenti": {"folder": "ChnSentiCorp", "text": ["text_a"], "label": "label"},
}
_METRICS = {"classification": "acc", "regression": "pearson", "tagging": "f1"}

Result = dict[str, float]
"""`cpu_s`, `wall_s`, and each task's dev score after the last epoch."""


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Read a task's file, GLUE's TSV or gzipped JSON lines, without the product's own readers."""
    if path.suffix == ".tsv":
        header, *lines = (line.split("\t") for line in path.read_text("utf-8").splitlines())
        return [dict(zip(header, line, strict=True)) for line in lines]
    with gzip.open(path, "rt", encoding="utf-8") as records:
        return [json.loads(record) for record in records]


def task_entry(data: Path, name: str) -> dict[str, Any]:
    """Make a task file's entry. `data` has a folder for each task, as its publishers lay it out."""
    entry = {"task_type": "classification", "train": "train.tsv", "dev": "dev.tsv", **_TASKS[name]}
    folder = data.resolve() / entry.pop("folder")
    files = {split: str(folder / entry[split]) for split in ("train", "dev")}
    return entry | files | {"metrics": [_METRICS[entry["task_type"]]]}


def compare_models(models: Sequence[str | Path], entries: dict[str, Any], out: Path, **settings: Any) -> None:
    """Print which model is better on the tasks of `entries`. Runs that `out` already has are reused."""
    from ernie_pt.jobs.compare.job import compare

    logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)  # Paddle sets its own
    logging.getLogger("ernie_pt.jobs.compare").setLevel(logging.INFO)
    settings = {"lr": [RATE], "bsz": BATCH, "max_seqlen": LENGTH, **settings}
    with tempfile.TemporaryDirectory() as scratch:  # not in `out`, which several commands may share
        tasks = Path(scratch) / "tasks.yaml"
        tasks.write_text(yaml.safe_dump(entries, sort_keys=False))
        comparison = compare(CompareOptions(models=list(map(str, models)), tasks=tasks, out=out, **settings))
    print(format_comparison(comparison), flush=True)


def timed(command: list[Any], threads: int | None) -> tuple[str, Result]:
    """Run a process, and return its standard output and its cost from start to exit."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    if threads:
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode:
        sys.exit(process.stderr[-4000:])
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return process.stdout, {"cpu_s": round(cpu, 1), "wall_s": round(wall, 1)}


def ernie_pt(*arguments: Any, threads: int | None) -> tuple[str, Result]:
    return timed([sys.executable, "-m", "ernie_pt", *arguments], threads)


def our_run(
    folder: Path, entries: dict[str, Any], model: Path, epochs: int, *flags: Any, threads: int | None
) -> Result:
    """Fine-tune with ernie-pt, unless that run has already finished in `folder`."""
    record = folder.with_suffix(".json")
    if not record.exists():
        if folder.exists():
            sys.exit(f"{folder} holds an unfinished run, which would resume and seem fast. Delete it.")
        tasks = folder.with_suffix(".yaml")
        tasks.write_text(yaml.safe_dump(entries, sort_keys=False))
        settings = ["--epochs", epochs, "--lr", RATE, "--bsz", BATCH, "--max_seqlen", LENGTH, *flags]
        command = ["finetune", "--tasks", tasks, "--from_pretrained", model, "--save_dir", folder, *settings]
        _, cost = ernie_pt(*command, threads=threads)
        last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
        scores = {name: last[f"eval_{name}_{entry['metrics'][0]}"] for name, entry in entries.items()}
        record.write_text(json.dumps(cost | scores))
    return json.loads(record.read_text())


def spread(results: list[Result], key: str) -> str:
    values = [result[key] for result in results]
    each = f" ({', '.join(f'{value:.1f}' for value in values)})" if len(values) > 1 else ""
    return f"{sum(values) / len(values):.1f}{each}"

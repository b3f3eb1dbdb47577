"""What multi-task training, SMART, soft labels and pretraining are each worth on public tasks.

    python -m benchmarks.finetune.studies STUDY DATA --out FOLDER [--seeds 0 1 2]

DATA has the folders MRPC, STS-B, SST-2, WNUT17 and ChnSentiCorp. Runs in FOLDER are reused,
those of benchmarks.finetune.peers too.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import tyro

from benchmarks.finetune.runs import (
    EPOCHS,
    MODEL,
    Result,
    compare_models,
    ernie_pt,
    our_run,
    spread,
    task_entry,
)
from ernie_pt.hub import locate

TOGETHER = ("mrpc", "stsb", "sst2", "wnut")


@dataclass
class Options:
    study: tyro.conf.Positional[Literal["multitask", "smart", "soft_labels", "chinese"]]
    data: tyro.conf.Positional[Path]
    out: Path
    seeds: tuple[int, ...] = (0, 1, 2)
    threads: int | None = None
    chinese_model: Path | None = None
    """For the chinese study: a folder from ernie-pt pretrain."""

    def runs(self, name: str, entries: dict[str, Any], model: Path, epochs: int, *flags: Any) -> list[Result]:
        return [
            our_run(
                self.out / f"{name}-{seed}",
                entries,
                model,
                epochs,
                "--seed",
                seed,
                *flags,
                threads=self.threads,
            )
            for seed in self.seeds
        ]

    def alone(self, task: str, name: str = "", *flags: Any, **settings: Any) -> list[Result]:
        entries = {task: task_entry(self.data, task) | settings}
        return self.runs(name or task, entries, locate(MODEL, weights=True), EPOCHS[task], *flags)


def report(name: str, results: list[Result], task: str) -> None:
    print(f"{name}: {task} {spread(results, task)}; CPU s {spread(results, 'cpu_s')}", flush=True)


def multitask(options: Options) -> None:
    """Compare tasks trained together and alone. An epoch of the mix is one pass over every task."""
    entries = {task: task_entry(options.data, task) for task in TOGETHER}
    together = options.runs("together", entries, locate(MODEL, weights=True), 1, "--temperature", 2)
    for task in TOGETHER:
        report("alone", options.alone(task), task)
        report("together", together, task)


def smart(options: Options) -> None:
    report("plain", options.alone("mrpc"), "mrpc")
    report("SMART", options.alone("mrpc", "smart", "--adv_train"), "mrpc")


def soft_labels(options: Options) -> None:
    """Compare plain training with soft labels, whose teachers are the plain runs of three seeds."""
    teachers = replace(options, seeds=(0, 1, 2))
    teachers.alone("mrpc")
    report("plain", options.alone("mrpc"), "mrpc")
    train, files = task_entry(options.data, "mrpc")["train"], []
    for seed in teachers.seeds:
        files.append(options.out.resolve() / f"teacher-{seed}.jsonl")
        if not files[-1].exists():
            ernie_pt(
                "predict", options.out / f"mrpc-{seed}", train, "--out", files[-1], threads=options.threads
            )
    report("soft labels", options.alone("mrpc", "soft", soft_labels=list(map(str, files))), "mrpc")


def chinese(options: Options) -> None:
    if options.chinese_model is None:
        raise SystemExit("This study needs --chinese_model.")
    entries = {"chnsenti": task_entry(options.data, "chnsenti") | {"epochs": EPOCHS["chnsenti"]}}
    settings: dict[str, Any] = {"seeds": options.seeds, "threads": options.threads, "dropout": 0.1}
    compare_models([options.chinese_model], entries, options.out / "chinese", random_weights=True, **settings)


if __name__ == "__main__":
    given = tyro.cli(Options, description=__doc__, use_underscores=True)
    given.out.mkdir(parents=True, exist_ok=True)
    {each.__name__: each for each in (multitask, smart, soft_labels, chinese)}[given.study](given)

"""Dev scores and whole-process time of fine-tuning, beside transformers with the same settings.

    python -m benchmarks.finetune.peers DATA [--tasks mrpc stsb sst2] [--seeds 0 1 2] [--out FOLDER]

DATA has GLUE's folders MRPC, STS-B and SST-2. The two tools take turns.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from benchmarks.finetune.runs import (
    BATCH,
    EPOCHS,
    LENGTH,
    MODEL,
    RATE,
    Result,
    our_run,
    spread,
    task_entry,
    timed,
)
from ernie_pt.hub import locate


@dataclass
class Options:
    data: tyro.conf.Positional[Path]
    tasks: tuple[Literal["mrpc", "stsb", "sst2"], ...] = ("mrpc",)
    seeds: tuple[int, ...] = (0,)
    out: Path | None = None
    """Keeps the runs, and reuses those that it has. Default: a temporary folder."""
    threads: int | None = None
    """Of each tool. Default: all cores."""
    peer_python: Path = Path(".peers/torch/bin/python")
    """A Python with torch and transformers; `make test-interop` builds this one."""


def peer_run(folder: Path, task: str, model: Path, seed: int, options: Options) -> Result:
    record = folder.with_suffix(".json")
    if not record.exists():
        job = task_entry(options.data, task) | {"model": str(model), "out": str(folder), "seed": seed}
        job |= {"epochs": EPOCHS[task], "rate": RATE, "batch": BATCH, "length": LENGTH}
        module = "benchmarks.finetune.transformers_side"
        output, cost = timed([options.peer_python, "-m", module, json.dumps(job)], options.threads)
        record.write_text(json.dumps(cost | {task: float(output.split()[-1])}))
    return json.loads(record.read_text())


def compare(options: Options, out: Path) -> None:
    model = locate(MODEL, weights=True)
    print("| task | ours | transformers | CPU s | wall s | CPU ratio | wall ratio |\n" + "|---" * 7 + "|")
    for task in options.tasks:
        ours, theirs = [], []
        entries: dict[str, Any] = {task: task_entry(options.data, task)}
        for seed in options.seeds:
            folder = out / f"{task}-{seed}"
            ours.append(
                our_run(folder, entries, model, EPOCHS[task], "--seed", seed, threads=options.threads)
            )
            theirs.append(peer_run(out / f"peer-{task}-{seed}", task, model, seed, options))
        costs = [
            [sum(result[key] for result in side) / len(side) for side in (ours, theirs)]
            for key in ("cpu_s", "wall_s")
        ]
        cells = [task, spread(ours, task), spread(theirs, task)]
        cells += [f"{our:.0f} against {their:.0f}" for our, their in costs]
        print("|", " | ".join(cells + [f"{our / their:.2f}" for our, their in costs]), "|", flush=True)


if __name__ == "__main__":
    given = tyro.cli(Options, description=__doc__, use_underscores=True)
    with tempfile.TemporaryDirectory() as scratch:
        (given.out or Path(scratch)).mkdir(parents=True, exist_ok=True)
        compare(given, given.out or Path(scratch))

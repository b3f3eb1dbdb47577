"""How many steps and how much CPU time each way to start a `tiny` model needs, and how it then fine-tunes.

    python -m benchmarks.recipes.pretrain sweep SHARDS --out FOLDER
    python -m benchmarks.recipes.pretrain compare SHARDS --out FOLDER [--plot FILE.svg] [--task_data DATA]
    python -m benchmarks.recipes.pretrain precision SHARDS --out FOLDER

DATA is as for benchmarks.finetune.peers.
Finished runs in FOLDER are reused, so keep one folder for each corpus and seed.
"""

import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Literal

import psutil
import tyro

from benchmarks.finetune.runs import compare_models, task_entry
from benchmarks.recipes.plot import Curve, draw
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.kernels.precision import choose_precision
from ernie_pt.runs.metrics import read_metrics
from ernie_pt.train.loop import train
from ernie_pt.train.parallel.ranks import Ranks

STARTS: dict[str, dict[str, Any]] = {
    "normal": {"init": "normal", "recipe": "plain", "lr": 1e-3},
    "local": {"init": "local", "recipe": "plain", "lr": 2e-3},
    "quick": {"recipe": "quick"},
}
SWEEPS = {"normal-2000": (5e-4, 1e-3, 2e-3), "local-500": (1e-3, 2e-3, 4e-3)}
EPOCHS = {"sst2": 1, "stsb": 4, "chnsenti": 2}
LOSS = "eval_mask_loss"


@dataclass
class Options:
    study: tyro.conf.Positional[Literal["sweep", "compare", "precision"]]
    shards: tyro.conf.Positional[Path]
    out: Path
    runs: tuple[str, ...] = ("normal-16000", "normal-4000", "local-4000", "quick-4000")
    """Each is a start (normal, local or quick) and a number of steps."""
    plot: Path | None = None
    task_data: Path | None = None
    tasks: tuple[Literal["sst2", "stsb", "chnsenti"], ...] = ("sst2", "stsb")
    seeds: tuple[int, ...] = (0,)
    """Of fine-tuning."""
    pretraining_seed: int = 0


def pretrained(options: Options, name: str, **changes: Any) -> Curve:
    """Pretrain on one thread, and return the evaluations. `cpu_s` counts the set-up and the steps alone."""
    start, steps = name.split("-")[0], int(name.split("-")[1])
    folder = options.out / name
    if not (folder / "ckpt.bin").exists() or read_metrics(folder)[-1]["step"] != steps:
        shutil.rmtree(folder, ignore_errors=True)  # a resumed run's time would be only a part
        settings: dict[str, Any] = {"data_dir": [options.shards], "save_dir": folder, "max_steps": steps}
        settings |= {"model": "tiny", "max_seqlen": 64, "bsz": 32, "threads": 1, "num_workers": 0}
        settings |= {"eval_steps": max(steps // 16, 250), "save_steps": 0, "save_minutes": 0, "log_steps": 50}
        train_timed(PretrainOptions(seed=options.pretraining_seed, **settings | STARTS[start] | changes))
    return [record for record in read_metrics(folder) if LOSS in record]


def train_timed(settings: PretrainOptions) -> None:
    zero = time.process_time()
    run = plan_run(settings)
    (stage,) = run.stages
    if (evaluation := stage.evaluation) is None:
        raise SystemExit("The shards need a held-out part: build them with --valid_ratio.")

    def measure(ranks: Ranks) -> dict[str, float]:
        nonlocal zero
        began = time.process_time()
        scores = evaluation.measure(ranks) | {"cpu_s": round(began - zero, 1)}
        scores["resident_mb"] = psutil.Process().memory_info().rss / 1e6
        zero += time.process_time() - began
        return scores

    train(replace(run, stages=[replace(stage, evaluation=replace(evaluation, measure=measure))]))


def sweep(options: Options) -> None:
    for name, rates in SWEEPS.items():
        for rate in rates:
            loss = pretrained(options, f"{name}-{rate:g}", lr=rate, eval_steps=0)[-1][LOSS]
            print(f"{name} at rate {rate:g}: {loss:.3f}", flush=True)


def compare(options: Options) -> None:
    curves = {name: pretrained(options, name) for name in options.runs}
    for name, curve in curves.items():
        end = curve[-1]
        print(
            f"{name}: loss {end[LOSS]:.3f} at [MASK] and {end['eval_mlm_loss']:.3f} at all targets, "
            f"pair accuracy {end['eval_pair_accuracy']:.1%}, {end['cpu_s']:.0f} CPU s"
        )
        for other in curves.keys() - {name}:
            if first := next((each for each in curves[other] if each[LOSS] <= end[LOSS]), None):
                steps, seconds = first["step"] / end["step"], first["cpu_s"] / end["cpu_s"]
                print(f"  {other} is there in {steps:.0%} of the steps and {seconds:.0%} of the time")
    if options.plot:
        options.plot.write_text(draw(curves, LOSS))
    if options.task_data:
        data, models = options.task_data, [options.out / name for name in options.runs]
        entries: dict[str, Any] = {
            task: task_entry(data, task) | {"epochs": EPOCHS[task]} for task in options.tasks
        }
        compare_models(models, entries, options.out / "compared", seeds=options.seeds, threads=1)


def precision(options: Options) -> None:
    if choose_precision("bf16").name != "bf16":
        raise SystemExit("This machine cannot run bf16.")
    for name in ("fp32", "bf16"):
        with ProcessPoolExecutor(1, get_context("spawn")) as own:  # so that the memory is this run's alone
            curve = own.submit(
                pretrained, options, f"quick-500-{name}", precision=name, eval_steps=100
            ).result()
        end, memory = curve[-1], ", ".join(f"{each['resident_mb']:.0f}" for each in curve)
        print(f"{name}: loss {end[LOSS]:.3f}, {end['cpu_s']:.0f} CPU s, resident MB each 100 steps: {memory}")


if __name__ == "__main__":
    given = tyro.cli(Options, description=__doc__, use_underscores=True)
    given.out.mkdir(parents=True, exist_ok=True)
    {"sweep": sweep, "compare": compare, "precision": precision}[given.study](given)

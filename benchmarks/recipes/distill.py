"""Does distillation pay? Five recipes at equal steps and two rates each, a second seed, and equal time.

    python -m benchmarks.recipes.distill SHARDS --out DIR

SHARDS has the teacher's vocabulary and held-out shards. Runs use one thread, and time is CPU time, so other
work on the machine matters little. Each result is kept in DIR: the same command carries on, and two
commands with different --only can share the work.
"""

import json
import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from ernie_pt import DistillOptions, EvaluateOptions, PretrainOptions, evaluate
from ernie_pt.jobs.distill.job import plan_run as plan_distillation
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.train.loop import train

ALONE, QUICK = "alone", "alone quick"
RECIPES = (ALONE, QUICK, "end to end", "staged", "joint")
STUDENT = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 2}


@dataclass
class Options:
    shards: tyro.conf.Positional[str]
    out: Path
    teacher: str = "google/bert_uncased_L-2_H-128_A-2"
    steps: int = 400
    """Of each run, over all its stages."""
    layer_share: float = 0.2
    """The share of the staged recipe's steps that its layer stages take."""
    rates: tuple[float, ...] = (4e-3, 8e-3)
    only: tuple[str, ...] = ()
    """Run just these recipes at the first seed, and stop."""


@dataclass(frozen=True)
class Trial:
    recipe: str
    steps: int
    rate: float
    seed: int
    seconds: float
    loss: float
    accuracy: float

    def __str__(self) -> str:
        setting = f"{self.recipe} | {self.steps} | {self.rate:g} | {self.seed}"
        return f"| {setting} | {self.seconds:.0f} | {self.loss:.3f} | {self.accuracy:.2%} |"


def recipe_options(options: Options, recipe: str, steps: int) -> dict[str, Any]:
    layers = STUDENT["num_hidden_layers"]
    layer_steps = round(steps * options.layer_share / layers) if recipe == "staged" else 0
    lengths = {"layer_steps": layer_steps, "max_steps": steps - layers * layer_steps}
    return {"teacher": options.teacher, "joint_weight": None if recipe == "joint" else 0.0, **lengths}


def trial(options: Options, recipe: str, steps: int, rate: float, seed: int = 0) -> Trial:
    folder = options.out / f"{recipe.replace(' ', '-')}-{steps}-{rate:g}-{seed}"
    kept = folder / "trial.json"
    if not kept.exists():
        shutil.rmtree(folder, ignore_errors=True)  # a resumed run's time would be only a part
        shared: dict[str, Any] = {"data_dir": [options.shards], "model": str(options.out / "student.json")}
        shared |= {"save_dir": folder, "max_seqlen": 64, "bsz": 32, "lr": rate, "seed": seed}
        shared |= {"threads": 1, "num_workers": 0, "eval_examples": 1}
        if recipe in (ALONE, QUICK):
            quick: dict[str, Any] = {"recipe": "quick", "dropout": 0.0}  # as it would be for a preset
            chosen = PretrainOptions(
                max_steps=steps, **(quick if recipe == QUICK else {"recipe": "plain"}), **shared
            )
            run = plan_run(chosen)
        else:
            chosen = DistillOptions(recipe="plain", **recipe_options(options, recipe, steps), **shared)
            run = plan_distillation(chosen)
        began = time.process_time()
        train(run)
        seconds = time.process_time() - began
        scores = evaluate(EvaluateOptions(model=str(folder), data_dir=options.shards))
        kept.write_text(json.dumps({"seconds": seconds, **scores}))
    found = json.loads(kept.read_text())
    done = Trial(
        recipe, steps, rate, seed, found["seconds"], found["eval_mlm_loss"], found["eval_mlm_accuracy"]
    )
    print(done, flush=True)
    return done


def main(options: Options) -> None:
    logging.disable(logging.INFO)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "student.json").write_text(json.dumps(STUDENT))
    print("| recipe | steps | rate | seed | CPU seconds | MLM loss | MLM accuracy |\n" + "|---" * 7 + "|")
    best = {}
    for recipe in options.only or RECIPES:
        trials = [trial(options, recipe, options.steps, rate) for rate in options.rates]
        best[recipe] = max(trials, key=lambda each: each.accuracy)
    if options.only:
        return
    alone = max(best.pop(ALONE), best.pop(QUICK), key=lambda each: each.accuracy)
    winner = max(best.values(), key=lambda each: each.accuracy)
    winner_again, alone_again = (
        trial(options, each.recipe, each.steps, each.rate, 1) for each in (winner, alone)
    )
    slowdown = (winner.seconds + winner_again.seconds) / (alone.seconds + alone_again.seconds)
    longer = trial(options, alone.recipe, round(options.steps * slowdown), alone.rate)

    lead = (winner.accuracy + winner_again.accuracy - alone.accuracy - alone_again.accuracy) / 2
    spread = max(abs(winner.accuracy - winner_again.accuracy), abs(alone.accuracy - alone_again.accuracy))
    print(f"\nWinner: {winner.recipe}. Its lead over the student alone, in points of accuracy:")
    print(f"{100 * lead:.2f} at equal steps, with {100 * spread:.2f} between seeds;")
    print(f"{100 * (winner.accuracy - longer.accuracy):.2f} at equal time.")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

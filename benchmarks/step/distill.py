"""What a step of distillation costs, beside the teacher's forward pass plus the student's own step.

    python -m benchmarks.step.distill SHARDS --teacher google-bert/bert-base-uncased --model mini

The two parts are the cheapest that serve: the teacher's last layer, and the student's, continue only at the
tokens that a head reads. All take turns on the same batches, and a ratio is the median over the turns.
"""

import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import tyro

from ernie_pt import DistillOptions
from ernie_pt.jobs.distill.job import plan_run
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.operators import ACTIVE, using
from ernie_pt.kernels.precision import Precision
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.runs.state import RunState
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Stage
from ernie_pt.train.update import Updater
from propeller_data.protocol import Step

TEACHER, STUDENT = "the teacher's forward pass", "the student's own step"


@dataclass
class Options:
    shards: tyro.conf.Positional[str]
    """A folder from ernie-pt build, with the teacher's vocabulary."""
    teacher: str = "google-bert/bert-base-uncased"
    model: str = "mini"
    """The student: a preset or a config file."""
    max_seqlen: int = 128
    bsz: int = 8
    turns: int = 7
    threads: int | None = None
    fused_ops: bool = True


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def stepper(stage: Stage, steps: list[Step]) -> Callable[[], float]:
    """Make a function that trains on the next of `steps`, and returns the seconds taken."""
    stage = replace(stage, steps=len(steps), schedule=lambda *_: 1e-4)
    state = RunState(identity={}, batch_options={}, global_batch=1)
    outcomes = Updater(stage, Ranks(), Precision(), 0, False).take_steps(iter(steps), state)

    def step() -> float:
        for parameter in stage.parameters.values():  # the stages share one student, and each froze a part
            parameter.trainable = True
        return seconds(next, outcomes)

    return step


def main(options: Options) -> None:
    logging.disable(logging.INFO)
    threads = set_threads(options.threads)
    shared = {name: getattr(options, name) for name in ("teacher", "model", "max_seqlen", "bsz")}
    shared["recipe"] = "plain"  # so that every contender has the same targets, and none has side losses
    with tempfile.TemporaryDirectory() as scratch:
        usual = DistillOptions(data_dir=[options.shards], save_dir=Path(scratch), num_workers=0, **shared)
        run = plan_run(replace(usual, layer_steps=1))
        joint = plan_run(usual).stages[-1]
    *_, last_layer, last = run.stages
    alone = replace(last, objective=LanguageObjective(run.student, mask_id=0, pairs=True))
    with closing(last.stream.open(run.share)) as stream:
        steps = list(islice(stream, 1 + options.turns))
    batches = (step.batches[0] for step in steps)

    def teacher_logits() -> object:
        batch = next(batches)
        _, head = run.teacher.teach(batch, Sequences(batch.lengths), [], batch.target_positions)
        return ACTIVE.linear(*head, transposed=True)

    work = {
        TEACHER: lambda: seconds(teacher_logits),
        STUDENT: stepper(alone, steps),
        "a step of the last layer stage": stepper(last_layer, steps),
        "a step end to end": stepper(last, steps),
        "a joint step": stepper(joint, steps),
    }
    with using(choose_operators(options.fused_ops)):
        turns = [{name: timed() for name, timed in work.items()} for _ in steps][1:]

    print(f"{options.teacher} into {options.model}, {options.bsz} x {options.max_seqlen}, threads: {threads}")
    for name in work:
        ratios = [turn[name] / (turn[TEACHER] + turn[STUDENT]) for turn in turns]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:32}{1000 * statistics.median(turn[name] for turn in turns):8.0f} ms  {spread}")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

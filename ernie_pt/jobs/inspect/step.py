"""Builds the batch of one step of a run again, from its `run.json` and its nearest checkpoint."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tqdm import trange

from ernie_pt.errors import InputError
from ernie_pt.jobs.distill import job as distill
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.jobs.finetune import job as finetune
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.jobs.inspect.examples import pretraining_example, task_example
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.pretrain import job as pretrain
from ernie_pt.runs import checkpoints
from ernie_pt.runs import folder as run_folder
from ernie_pt.runs.identity import refuse_changes
from ernie_pt.runs.record import read_run
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.given.tasks import GivenTasks
from ernie_pt.tokenizer.formats.folder import RECORD
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from ernie_pt.train.stage import Run, Stage
from propeller_data.json_file import read_json_object
from propeller_data.protocol import Share, StreamState, Traceable

_JOBS: dict[str, tuple[Any, Any]] = {
    "pretrain": (PretrainOptions, pretrain.plan_run),
    "distill": (DistillOptions, distill.plan_run),
    "finetune": (FinetuneOptions, finetune.plan_run),
}


def inspect_step(folder: Path, number: int) -> dict[str, Any]:
    """List every example of a run's step, over all ranks, as plain JSON."""
    if not (folder / run_folder.RUN_FILE).is_file():
        raise InputError(f"{folder} has no {run_folder.RUN_FILE}. With --step, give a run's --save_dir.")
    folder = folder.resolve()
    with _working_in(read_json_object(folder / run_folder.RUN_FILE).get("working_directory")):
        run = _plan(folder)
        stage, done, state = _nearest_place(run, folder, number)
        size = run.share.global_batch
        if done < number - 1:
            with closing(stage.stream.open(Share(size, size), state)) as steps:
                for _ in trange(done, number - 1, desc="replay", unit="step", leave=False, disable=None):
                    state = next(steps).state
        with closing(stage.stream.open(Share(size, 1), state)) as steps:
            batches = next(steps).batches
        origins = stage.stream.origins(size, state) if isinstance(stage.stream, Traceable) else []
    tokenizer = _tokenizer(run, folder)
    examples = [
        task_example(batch, tokenizer)
        if isinstance(batch, TaskBatch)
        else pretraining_example(batch, 0, tokenizer)
        for batch in batches
    ]
    return {
        "step": number,
        "stage": stage.name,
        "objective": getattr(run.options, "objective", "mlm"),
        "examples": [{"origin": origin} | each for origin, each in zip(origins, examples, strict=True)],
    }


@contextmanager
def _working_in(place: object) -> Iterator[None]:
    """Change to the run's own working directory inside the block, if that is still there."""
    before = os.getcwd()
    if isinstance(place, str) and os.path.isdir(place):
        os.chdir(place)
    try:
        yield
    finally:
        os.chdir(before)


def _plan(folder: Path) -> Run:
    record, path = read_run(folder), folder / run_folder.RUN_FILE
    if str(record["job"]) not in _JOBS:
        raise InputError(f"{path} is of the job {record['job']!r:.40}. --step knows {', '.join(_JOBS)}.")
    kind, plan = _JOBS[record["job"]]
    known = {field.name for field in dataclasses.fields(kind)}
    values = {name: value for name, value in record["options"].items() if name in known}
    values["save_dir"] = folder
    if values.get("tasks") == GivenTasks.NAME:
        raise InputError(f"{folder} got its tasks from Python, so its batches cannot be built again here.")
    if kind is not FinetuneOptions:
        values |= {"check": 0.0, "num_workers": 0, "epochs": None}  # the record has the steps that they make
    try:
        options = kind(**values)
    except TypeError as error:
        raise InputError(f"{path}: an option is missing or has the wrong type ({error}).") from None
    run = plan(options)
    if newest := checkpoints.newest_state(folder):
        files = {name: run.identity[name] for name in ("data", "vocabulary")}
        refuse_changes(
            folder, newest.identity, files, "Its batches can be built only from the files that it read."
        )
    return run


def _nearest_place(run: Run, folder: Path, number: int) -> tuple[Stage, int, StreamState | None]:
    """Find the step's stage, and the latest earlier step from which that stage's stream can be opened."""
    first = 0
    for index, stage in enumerate(run.stages):
        if number <= first + stage.steps:
            usable = (each for each in checkpoints.states(folder) if each.stage == index)
            saved = next((each for each in usable if first < each.step < number), None)
            return (stage, saved.step, saved.stream) if saved else (stage, first, None)
        first += stage.steps
    raise InputError(f"--step is {number}, but the run in {folder} has {first} steps.")


def _tokenizer(run: Run, folder: Path) -> ErnieTokenizer:
    if (folder / RECORD).exists():
        return ErnieTokenizer.from_pretrained(folder)
    with tempfile.TemporaryDirectory(prefix="ernie-pt-") as scratch:  # the run ended before its first save
        run.publish(Path(scratch))
        return ErnieTokenizer.from_pretrained(scratch)

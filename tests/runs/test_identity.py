"""The keys that a resume compares, and their migration from checkpoints of format 1."""

import json
import shutil

import numpy as np
import pytest

from ernie_pt import FinetuneOptions, FitOptions, InputError, pretrain
from ernie_pt.jobs.distill import job as distill
from ernie_pt.jobs.finetune import job as finetune
from ernie_pt.jobs.fit import job as fit
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.runs import checkpoints
from ernie_pt.runs.identity import as_json, from_format_1
from ernie_pt.train.loop import train
from tests.support import GOLDEN, STORED
from tests.support.distilling import stored_run_options
from tests.support.fit_script import new_network, new_rows
from tests.support.pretraining import column, options, records

SMALL = {"epochs": 2, "bsz": 4, "fused_ops": False}


def pretraining_options(folder, **changes):
    shape = {"model": str(STORED / "run-1" / "shape.json"), "vocab": str(GOLDEN / "vocab.txt")}
    return options(
        GOLDEN / "shard.gz", folder, **shape, **{"from_pretrained": None, "dropout": 0.0} | changes
    )


def plan_pretraining(folder, **changes):
    return plan_run(pretraining_options(folder, **changes))


def plan_finetuning(folder, **changes):
    files = {"tasks": folder / "tasks.yaml", "from_pretrained": folder / "start", "save_dir": folder / "run"}
    return finetune.plan_run(
        FinetuneOptions(**files, **SMALL, **{"lr": 3e-3, "dropout": 0.0, "dropout_p": 0.0} | changes)
    )


def plan_fit(folder, **changes):
    return fit.plan_run(
        FitOptions(save_dir=folder / "run", **SMALL, **changes), new_network(), new_rows(14), None
    )


PLANNERS = {
    "run-1": plan_pretraining,
    "run-1-quick": plan_pretraining,
    "run-2": lambda folder, **changes: plan_pretraining(folder, lr=None, **changes),
    "distill-v1": lambda folder: distill.plan_run(stored_run_options(folder)),
    "finetune-run-1": plan_finetuning,
    "fit-run-1": plan_fit,
}


@pytest.mark.parametrize("sample", PLANNERS)
def test_every_key_of_a_stored_run_is_still_compared(tmp_path, sample):
    """A key that a job renames or drops would turn its check off in silence."""
    run = PLANNERS[sample](shutil.copytree(STORED / sample, tmp_path / sample))
    stored, planned = checkpoints.newest_state(run.options.save_dir).identity, as_json(run.identity)
    assert len(stored) > 10 and stored.pop("job") == run.job
    assert {key: planned.get(key, "not compared") for key in stored} == stored


@pytest.mark.parametrize(
    "sample, change, message",
    [
        ("run-1", {"dropout": 0.2}, "the model's hidden_dropout_prob: was 0.0, now 0.2"),
        ("run-2", {"seed": 1}, "--seed: was 0, now 1"),
        ("finetune-run-1", {"lr": 0.5}, "--lr: was 0.003, now 0.5"),
        ("fit-run-1", {"wd": 0.5}, "--wd: was 0.0, now 0.5"),
    ],
)
def test_a_stored_run_refuses_a_change(tmp_path, sample, change, message):
    with pytest.raises(InputError, match=message):
        train(PLANNERS[sample](shutil.copytree(STORED / sample, tmp_path / sample), **change))


def test_a_stored_run_refuses_a_changed_task(tmp_path):
    folder = shutil.copytree(STORED / "finetune-run-1", tmp_path / "sample")
    tasks = folder / "tasks.yaml"
    tasks.write_text(tasks.read_text().replace("a:\n", "a:\n  dropout_p: 0.3\n"))
    with pytest.raises(InputError, match=r"a's dropout: was None, now 0\.3"):
        train(plan_finetuning(folder))


def test_the_words_of_format_1_become_identifiers():
    words = {
        "the default rate": 1,
        "the teacher's weights": 2,
        "--x's labels": 3,
        "tasks": ["--x"],
        "--lr": 4,
    }
    keys = {"default_rate": 1, "teacher.weights": 2, "task.--x.labels": 3, "tasks": ["--x"], "option.lr": 4}
    assert from_format_1(words) == keys


def test_a_stored_run_of_format_2_resumes(tmp_path):
    folder = shutil.copytree(STORED / "run-2", tmp_path / "run")
    pretrain(pretraining_options(folder, lr=None))
    assert records(folder)[:3] == records(STORED / "run-2")  # with their speeds, so it did not start again
    np.testing.assert_allclose(
        column(folder, "loss"), json.loads((folder / "expected_losses.json").read_text()), atol=1e-5
    )

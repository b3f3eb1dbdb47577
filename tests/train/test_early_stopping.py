"""--patience: where a run stops, and that it is then a finished run."""

import json
import logging
import math
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

from ernie_pt import FitOptions, InputError, fit
from ernie_pt.jobs.fit.job import plan_run
from ernie_pt.model.formats import read_model
from ernie_pt.runs import checkpoints
from ernie_pt.train.guards.stop import StopRequest
from ernie_pt.train.loop import train
from ernie_pt.train.stage import Evaluation
from propeller_data.shards.shard import file_checksum
from tests.support import run_python, small_runs
from tests.support.fit_script import new_network, new_rows
from tests.support.pretraining import assert_same_run, column, records

TUNING = {
    "steps": 60,
    "eval_steps": 2,
    "save_steps": 3,
    "log_steps": 5,
    "keep_checkpoints": 30,
    "patience": 3,
}


def scripted(folder, scores, metric="eval_gain", **changes):
    """Train one step for each score, which its evaluation then gives."""
    options = FitOptions(save_dir=folder, epochs=len(scores), best_metric=metric, fused_ops=False, **changes)
    run = plan_run(options, new_network(), new_rows(2), None)
    evaluation = Evaluation(
        metrics=[metric], measure=lambda ranks: {metric: scores[records(folder)[-1]["step"] - 1]}
    )
    return train(replace(run, stages=[replace(run.stages[0], evaluation=evaluation)]))


@pytest.mark.parametrize(
    "scores, changes, end, best",
    [
        ([1, 3, 2, 2, 9], {}, 4, 2),
        ([1, 0, 2, 0, 3, 0, 0, 9], {}, 7, 5),  # a new best renews the patience
        ([5, 5, 5, 9], {}, 3, 1),  # a tie is no improvement
        ([3, 1, 2, 2, 0], {"metric": "eval_loss"}, 4, 2),
        ([math.nan, math.nan, 1, math.nan, math.nan, 9], {}, 5, 3),
        ([3, 2, 1, 6, 5, 5, 9], {"best_threshold": 4}, 6, 4),  # the count starts at the first best model
        ([3, 2, 1, 0], {"best_threshold": 4}, 4, None),
        ([1, 3, 2, 2], {}, 4, 2),  # the last step, so not early
        ([1, 3, 2, 2, 2], {"patience": None}, 5, 2),
    ],
)
def test_where_a_run_stops(tmp_path, scores, changes, end, best):
    result = scripted(tmp_path, scores, **{"patience": 2} | changes)
    assert (result.step, result.best_step, result.finished) == (end, best, True)
    assert result.stopped_early == (end < len(scores))


def test_a_request_to_stop_at_the_same_step_still_finishes_the_run(tmp_path, monkeypatch):
    steps = iter(range(1, 9))
    monkeypatch.setattr(StopRequest, "is_due", lambda self: next(steps) == 2)
    result = scripted(tmp_path, [2, 1, 9], patience=1)
    assert (result.step, result.finished, result.stopped_early) == (2, True, True)


def test_a_checkpoint_without_a_best_step_gets_it_from_the_log(tmp_path):
    scripted(tmp_path, [1, 3, 2])
    folder = checkpoints.newest_first(tmp_path)[0].path
    state, index = (json.loads((folder / name).read_text()) for name in ("state.json", "index.json"))
    del state["best_step"], state["evaluations_since_best"]
    (folder / "state.json").write_text(json.dumps(state))
    index["sha256"]["state.json"] = file_checksum(folder / "state.json")
    (folder / "index.json").write_text(json.dumps(index))
    result = scripted(tmp_path, [1, 3, 2, 2, 2, 9], patience=2)
    assert (result.step, result.best_step) == (5, 2)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, small_runs.train("finetune", folder, folder / "run", **TUNING)


def test_a_tuned_run_ends_with_its_models_and_predictions(tuned):
    folder, result = tuned
    run, scores = folder / "run", column(folder / "run", "eval_score")
    best = int(np.argmax(scores))
    assert (result.best_step, result.step) == (2 * (best + 1), 2 * (best + 4))
    assert result.stopped_early and result.step == 2 * len(scores) < 60
    last = checkpoints.newest_intact(run)
    assert last.state().step == result.step
    assert np.array_equal(
        read_model(run).weights["word_emb.weight"], last.weights()["encoder.word_emb.weight"]
    )
    for place, at in ((run, -1), (run / "best", best)):
        written = json.loads((place / "predictions" / "scores.json").read_text())
        assert written["colour_dev"]["acc"] == column(run, "eval_colour_acc")[at]


def test_the_same_command_says_why_it_ended_and_trains_no_more(tuned, tmp_path, caplog):
    folder, result = tuned
    again = shutil.copytree(folder / "run", tmp_path / "run")
    with caplog.at_level(logging.INFO):
        assert small_runs.train("finetune", folder, again, **TUNING) == result
    assert records(again) == records(folder / "run")
    assert f"Stopped early at step {result.step} of 60: eval_score has not improved in 3" in caplog.text
    assert f"at step {result.best_step}. That model is in {again / 'best'}" in caplog.text


def test_a_run_that_is_resumed_while_it_waits_stops_at_the_same_step(tuned, tmp_path):
    folder, result = tuned
    resumed = shutil.copytree(folder / "run", tmp_path / "run")
    checkpoints.discard_after(resumed, result.step - 1)
    assert checkpoints.newest_state(resumed).evaluations_since_best in (1, 2)
    assert small_runs.train("finetune", folder, resumed, **TUNING) == result
    assert_same_run(resumed, folder / "run")


def test_more_patience_trains_on_as_if_it_had_been_given_from_the_start(tuned, tmp_path):
    folder, result = tuned
    longer = shutil.copytree(folder / "run", tmp_path / "longer")
    for run in (longer, tmp_path / "whole"):
        assert small_runs.train("finetune", folder, run, **TUNING | {"patience": 4}).step > result.step
    assert_same_run(longer, tmp_path / "whole")


def test_the_layer_stages_of_a_distillation_use_no_patience(tmp_path):
    result = small_runs.train("distill", tmp_path, tmp_path / "run", 12, lr=0.0, eval_steps=1, patience=1)
    assert (result.step, result.best_step, result.stopped_early) == (8, 7, True)
    assert result.student.parameters < result.teacher.parameters


def test_fit_stops_after_the_epoch_that_uses_up_the_patience(tmp_path):
    options = FitOptions(save_dir=tmp_path, lr=0.0, best_metric="eval_loss", patience=2, fused_ops=False)
    result = fit(new_network(), new_rows(4), new_rows(4), options=options)
    assert len(result.epochs) == 3 and result.stopped_early


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"best_metric": None}, "needs a --best_metric to watch. This run has: eval_mlm_loss"),
        ({"best_metric": None, "eval_data": []}, "there is no held-out data"),
        ({"eval_steps": 0}, "cannot go with --eval_steps 0"),
        ({"patience": 0}, "must be at least 1"),
    ],
)
def test_a_patience_that_cannot_work_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        small_runs.train("pretrain", tmp_path, tmp_path / "run", **{"patience": 2} | changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("scores, warns", [([1, 1, 1], True), ([1, 1, 1, 1], False)])
def test_a_run_with_too_few_evaluations_to_stop_early_says_so(tmp_path, caplog, scores, warns):
    scripted(tmp_path, scores, patience=2)
    assert ("cannot stop the run before step 3" in caplog.text) == warns


# Kills the process before the save of the step that uses up the patience, or just after its checkpoint.
KILLED = """
import os, runpy, signal, sys
from ernie_pt.runs import checkpoints

def save(folder, state, *rest, real=checkpoints.save, when=sys.argv.pop(1)):
    if when == "after" or state.evaluations_since_best < 3:
        real(folder, state, *rest)
    if state.evaluations_since_best == 3:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.save = save
runpy.run_module("ernie_pt", run_name="__main__")
"""


@pytest.mark.soak
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_run_that_is_killed_as_it_stops_ends_the_same(tuned, tmp_path, when):
    folder, result = tuned
    flags = small_runs.flags("finetune", folder, tmp_path, fused_ops=False, **TUNING)
    assert run_python("-c", KILLED, when, "finetune", *flags, check=False).returncode == -signal.SIGKILL
    assert small_runs.train("finetune", folder, tmp_path, **TUNING) == result
    assert_same_run(tmp_path, folder / "run")
    assert (tmp_path / "predictions" / "colour_dev.jsonl").exists()


@pytest.mark.soak
def test_two_ranks_stop_where_one_does(tmp_path):
    same = TUNING | {"dropout": 0.0, "dropout_p": 0.0, "global_bsz": 6, "fused_ops": False}
    result = small_runs.train("finetune", tmp_path, tmp_path / "one", **same)
    run_python(*small_runs.launched("finetune", tmp_path, tmp_path / "two", **same), cwd=tmp_path)
    assert result.stopped_early and column(tmp_path / "two", "step") == column(tmp_path / "one", "step")
    for rank in (0, 1):
        assert f"Stopped early at step {result.step} " in (tmp_path / f"log/workerlog.{rank}").read_text()
    assert (tmp_path / "two" / "best" / "predictions" / "scores.json").exists()

"""A student that is cut from its teacher, a new one with the default recipe, and a time budget."""

import json

import numpy as np
import pytest

from ernie_pt import DistillOptions, InputError, distill
from ernie_pt.jobs.distill import summary
from ernie_pt.jobs.language import budget
from ernie_pt.model.flops import encoder_flops
from ernie_pt.model.formats import read_model
from ernie_pt.model.tensors import WORD_TABLE
from ernie_pt.runs import checkpoints
from tests.support.distilling import write_inputs, write_student
from tests.support.model_folders import save_random
from tests.support.pretraining import assert_close_runs, assert_same_run, column, settings

DEEP_CUT = {"model": None, "speedup": 2}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    inputs = write_inputs(folder) | {"layer_steps": 0, "fused_ops": False}
    inputs["teacher"] = str(
        save_random(folder / "wide", hidden_size=96, num_hidden_layers=4, num_attention_heads=4)
    )
    inputs["model"] = write_student(folder / "student.json", hidden_size=64)

    def make(save_dir, **changes):
        return DistillOptions(**settings(save_dir=save_dir, **inputs | changes))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summary, "_LEAST_SECONDS", 0)
        yield make


def test_an_uncut_student_starts_as_its_teacher(options, tmp_path):
    scores = distill(options(tmp_path, model=None, speedup=1, lr=0.0)).metrics
    assert scores["eval_agreement"] == 1
    assert scores["eval_mlm_loss"] == pytest.approx(scores["eval_teacher_mlm_loss"], abs=1e-5)


def test_a_cut_student_has_the_flops_asked_for_and_the_teachers_words(options, tmp_path):
    given = options(tmp_path, model=None, speedup=5)
    distill(given)
    teacher, student = read_model(given.teacher), read_model(tmp_path)
    assert 4.8 < encoder_flops(teacher.config, [28]) / encoder_flops(student.config, [28]) < 6
    np.testing.assert_equal(student.weights[WORD_TABLE], teacher.weights[WORD_TABLE])


@pytest.mark.parametrize("student", [{"model": None, "speedup": 3}, DEEP_CUT, {}, {"pair_task": "none"}])
def test_a_resume_is_exact(options, tmp_path, student):
    distill(options(tmp_path / "whole", **student))
    for max_time in (0, None):
        distill(options(tmp_path / "parts", max_time=max_time, **student))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("joint_weight", [0, 0.1])
def test_a_new_student_trains_the_side_losses_in_any_batches(options, tmp_path, joint_weight):
    given = {"joint_weight": joint_weight, "dropout": 0.0}
    distill(options(tmp_path / "one", **given))
    distill(options(tmp_path / "parts", bsz=2, global_bsz=6, **given))
    assert_close_runs(tmp_path / "one", tmp_path / "parts")
    recorded = json.loads((tmp_path / "one/run.json").read_text())["options"]
    assert (recorded["recipe"], recorded["early_mask_rate"]) == ("transfer", 0.3)
    assert len(column(tmp_path / "one", "shared_loss")) == len(column(tmp_path / "one", "overlap_loss")) == 4
    assert "updates/matching.token_head.weight" in checkpoints.newest_first(tmp_path / "one")[0].moments()


@pytest.mark.parametrize(
    "student",
    [
        {"recipe": "plain"},
        {"model": None, "student_layers": 2},
        {"model": None, "speedup": 1},
        DEEP_CUT | {"recipe": "plain"},
    ],
)
def test_other_students_have_no_side_losses(options, tmp_path, student):
    distill(options(tmp_path, **student))
    assert column(tmp_path, "mlm_loss") and not column(tmp_path, "shared_loss")


@pytest.mark.parametrize(
    "evaluating, steps",
    [({"eval_data": []}, 5), ({"eval_examples": 2}, 3), ({"eval_examples": 2, "eval_steps": 4}, 2)],
)
def test_a_budget_chooses_the_steps_that_fit_beside_the_teachers_evaluations(
    options, tmp_path, monkeypatch, evaluating, steps
):
    monkeypatch.setattr(budget, "step_seconds", lambda *_: 10.0)
    monkeypatch.setattr(budget, "time", type("Stopped", (), {"monotonic": lambda: 0.0}))
    given = {"model": None, "speedup": 3, "max_steps": None, "budget_minutes": 1, "eval_steps": 0}
    assert distill(options(tmp_path, bsz=1, **given | evaluating)).step == steps
    assert json.loads((tmp_path / "budget.json").read_text())["options"] == {"max_steps": steps}
    with pytest.raises(InputError, match="plans one stage"):
        options(tmp_path, layer_steps=2, **given)


@pytest.mark.parametrize(
    "given, trains_with, saves", [({}, 0.0, 0.1), ({"dropout": 0.2}, 0.2, 0.2), ({"epochs": 6}, 0.1, 0.1)]
)
def test_a_cut_trains_a_few_passes_without_dropout_and_keeps_the_rate(
    options, tmp_path, given, trains_with, saves
):
    steps = {"max_steps": None, "max_time": 0} if "epochs" in given else {}
    for folder, rate in (("own", {}), ("told", {"dropout": trains_with, "joint_weight": 1.0})):
        distill(options(tmp_path / folder, model=None, speedup=3, log_steps=1, **given | steps | rate))
    assert column(tmp_path / "own", "loss") == column(tmp_path / "told", "loss") != []
    assert read_model(tmp_path / "own").config.hidden_dropout_prob == saves


@pytest.mark.parametrize("pair_task", ["sop", "none"])
def test_a_cut_that_loses_heads_trains_the_side_losses(options, tmp_path, pair_task):
    distill(options(tmp_path, pair_task=pair_task, **DEEP_CUT))
    assert read_model(tmp_path).config.num_attention_heads < 4
    assert json.loads((tmp_path / "run.json").read_text())["options"]["recipe"] == "cut"
    assert len(column(tmp_path, "shared_loss")) == len(column(tmp_path, "overlap_loss")) == 4


def test_only_a_cut_takes_its_recipe(options, tmp_path):
    with pytest.raises(InputError, match="--recipe cut is for"):
        options(tmp_path, recipe="cut")

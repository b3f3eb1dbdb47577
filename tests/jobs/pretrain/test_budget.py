"""--budget_minutes. The time of a step is given here, as no test is timed."""

import json
import shutil
from contextlib import ExitStack

import pytest

from ernie_pt import InputError, PretrainOptions, pretrain
from ernie_pt.jobs.language import budget
from ernie_pt.runs import folder as run_folder
from tests.support import GOLDEN, STORED, launch, run_cli
from tests.support.pretraining import SCRIPT, assert_same_run, column, write_shard

VOCAB, SHAPE = str(GOLDEN / "vocab.txt"), str(STORED / "run-1" / "shape.json")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(write_shard(tmp_path_factory.mktemp("data") / "train.gz"))


@pytest.fixture
def step_takes(monkeypatch):
    """Stop the planner's clock, and give it the seconds of a step of each model that it tries."""

    def give(*seconds):
        answers = iter(seconds)
        monkeypatch.setattr(budget, "step_seconds", lambda *_: next(answers))
        monkeypatch.setattr(budget, "time", type("Stopped", (), {"monotonic": lambda: 0.0}))

    return give


def options(data, folder, **changes):
    usual = {"vocab": VOCAB, "budget_minutes": 1, "num_workers": 0, "log_steps": 1, "fused_ops": False}
    return PretrainOptions(data_dir=data, save_dir=folder, **usual | {"eval_steps": 0} | changes)


def plan_of(folder):
    return json.loads((folder / "budget.json").read_text())["options"]


def test_the_steps_fill_the_time_at_the_speed_of_the_model_that_is_chosen(data, tmp_path, step_takes):
    step_takes(100.0, 12.5)  # too slow for mini, so tiny is timed next
    assert pretrain(options(data, tmp_path)).step == 4
    assert plan_of(tmp_path) == {"model": "tiny", "max_seqlen": 64, "bsz": 32, "max_steps": 4}
    assert json.loads((tmp_path / "ernie_config.json").read_text())["hidden_size"] == 128


@pytest.mark.parametrize("eval_examples, steps", [(3, 4), (9, 2)])
def test_the_last_evaluation_is_planned_for(data, tmp_path, step_takes, eval_examples, steps):
    step_takes(10.0)
    given = {"model": SHAPE, "max_seqlen": 32, "bsz": 1, "eval_data": data, "eval_examples": eval_examples}
    assert pretrain(options(data, tmp_path, **given)).step == steps


def test_what_is_given_stays_even_if_it_is_the_usual_default(data, tmp_path, step_takes):
    step_takes(25.0)
    pretrain(options(data, tmp_path, model="tiny", bsz=50, max_seqlen=256))
    recorded = json.loads((tmp_path / "run.json").read_text())["options"]
    assert plan_of(tmp_path) == {"max_steps": 2} and (recorded["bsz"], recorded["max_seqlen"]) == (50, 256)


def test_a_resume_follows_the_stored_plan_whatever_the_speed_now(data, tmp_path, step_takes):
    small = {"model": SHAPE, "max_seqlen": 32}
    step_takes(10.0, 10.0)
    pretrain(options(data, tmp_path / "whole", **small))
    for max_time in (0, None):
        pretrain(options(data, tmp_path / "parts", **small, max_time=max_time))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert column(tmp_path / "parts", "step")[-1] == 5
    for change, message in (
        ({"budget_minutes": 2}, "planned for --budget_minutes 1"),
        ({"bsz": 8}, "was 32, now 8"),
    ):
        with pytest.raises(InputError, match=message):
            pretrain(options(data, tmp_path / "parts", **small, **change))


def test_a_stored_plan_resumes_its_run(tmp_path):
    folder = shutil.copytree(STORED / "run-2", tmp_path / "run")
    given = {"model": SHAPE, "dropout": 0.0, "warmup_steps": 2}
    with pytest.raises(InputError, match="was not planned by --budget_minutes"):
        pretrain(options(str(GOLDEN / "shard.gz"), folder, **given))
    shutil.copy(STORED / "budget-1.json", folder / "budget.json")
    pretrain(options(str(GOLDEN / "shard.gz"), folder, **given))
    assert column(folder, "loss") == pytest.approx(
        json.loads((folder / "expected_losses.json").read_text()), abs=1e-4
    )


def test_the_plan_of_a_run_under_way_is_not_replaced(data, tmp_path, step_takes, monkeypatch):
    monkeypatch.setattr(run_folder, "_LOCK_WAIT", 0)
    step_takes(10.0)
    with ExitStack() as other_run, pytest.raises(InputError, match="Another run"):
        run_folder.claim(tmp_path, other_run)
        pretrain(options(data, tmp_path, model=SHAPE, max_seqlen=32))
    assert not (tmp_path / "budget.json").exists()


def test_a_dry_run_stores_no_plan(data, tmp_path, step_takes):
    step_takes(10.0)
    dry = options(data, tmp_path / "run", model=SHAPE, max_seqlen=32, dry_run=True, dry_run_steps=2)
    assert pretrain(dry).estimate.steps == 5 and not (tmp_path / "run").exists()


def test_a_long_budget_gets_a_larger_model_that_the_text_can_feed():
    speeds = [budget.choose_preset(tokens, 1e12) for tokens in (1e5, 5e6, 5e8, 1e10, 1e12)]
    assert speeds == ["tiny", "mini", "small", "base", "large"]
    assert budget.choose_preset(1e12, 5e7) == "small"


def test_without_a_budget_the_defaults_are_plain_numbers(data, tmp_path):
    found = options(data, tmp_path, budget_minutes=None)
    assert [(type(each), each) for each in (found.bsz, found.max_seqlen, found.vocab_size)] == [
        (int, 50),
        (int, 256),
        (int, 16_000),
    ]
    with pytest.raises(InputError, match="--max_steps and --budget_minutes both"):
        options(data, tmp_path, max_steps=5)


def test_the_command_plans_from_text_and_says_so(tmp_path):
    flags = ["--text", GOLDEN / "input.txt", "--budget_minutes", 0.01, "--no_fused_ops", "--num_workers", 0]
    said = run_cli("pretrain", *flags, "--save_dir", tmp_path).stderr
    assert "--model tiny --vocab_size 4000 --max_seqlen 64 --bsz 32 --max_steps" in said and "late" in said
    assert "the text has only enough for" in said and said.count("Model: ") == 1
    assert column(tmp_path, "step")[-1] == plan_of(tmp_path)["max_steps"]


def test_two_ranks_agree_on_one_plan(data, tmp_path):
    flags = ["--data_dir", data, "--vocab", VOCAB, "--model", SHAPE, "--max_seqlen", 32, "--no_fused_ops"]
    launch(2, SCRIPT, *flags, "--budget_minutes", 0.02, "--save_dir", tmp_path / "run", cwd=tmp_path)
    assert column(tmp_path / "run", "step")[-1] == plan_of(tmp_path / "run")["max_steps"]

"""--overwrite: what it removes, what it leaves, and when it removes nothing."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest

from ernie_pt import FitOptions, InputError, InspectOptions, finetune, fit, inspect
from ernie_pt.jobs.language import budget
from ernie_pt.runs import folder as run_folder
from ernie_pt.runs import overwrite
from ernie_pt.train.guards.stop import StopRequest
from tests.support import GOLDEN, STORED, finetuning, run_python, small_runs
from tests.support.fit_script import new_network, new_rows
from tests.support.pretraining import assert_same_run, column

USERS_FILES = [
    "notes.txt",
    "best/notes.txt",
    "checkpoints/good/weights.txt",
    "predictions/mine_test.jsonl",
    "tensorboard/events.out.tfevents.17.myhost",
    "shards-old/train.gz",
    "export/ernie_config.json",
]
NEW = {"steps": 2, "lr": 1e-3, "overwrite": True}
FROM_TEXT = {"data_dir": None, "eval_data": None, "best_metric": None}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.name != ".lock"}


def add_files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return {name: name.encode() for name in names}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The inputs of the small runs, and a finished run of each job."""
    folder = tmp_path_factory.mktemp("inputs")
    for job in small_runs.JOBS:
        small_runs.train(job, folder, folder / job, steps=4, save_steps=2, tensorboard=True)
    options = FitOptions(save_dir=folder / "fit", epochs=1, best_metric="eval_loss", fused_ops=False)
    fit(new_network(), new_rows(4), new_rows(4), options=options)
    return folder


@pytest.fixture
def old(inputs, tmp_path):
    return shutil.copytree(inputs / "pretrain", tmp_path / "run")


@pytest.mark.parametrize("job", [*small_runs.JOBS, "fit"])
def test_all_that_a_job_writes_goes_and_the_users_files_stay(inputs, tmp_path, job):
    """A job that begins to write another file fails here, until `runs/written.py` knows it."""
    run = shutil.copytree(inputs / job, tmp_path / "run")
    own = add_files(run, USERS_FILES) | {"run.json": (run / "run.json").read_bytes()}
    overwrite.clear(FitOptions(save_dir=run, overwrite=True), [])
    assert contents(run) == own


@pytest.mark.parametrize(
    "earlier, job", [("finetune", "pretrain"), ("pretrain", "finetune"), ("fit", "distill")]
)
def test_an_overwritten_folder_equals_a_new_one(inputs, tmp_path, earlier, job):
    run, new = shutil.copytree(inputs / earlier, tmp_path / "run"), tmp_path / "new"
    for folder in (run, new):
        small_runs.train(job, inputs, folder, **NEW)
    assert_same_run(run, new)
    assert {path.relative_to(run) for path in run.rglob("*")} == {
        path.relative_to(new) for path in new.rglob("*")
    }


def test_the_refusal_of_a_changed_option_names_it(inputs, old):
    with pytest.raises(InputError, match=r"(?s)--lr: was 0.003, now 0.001.*add --overwrite"):
        small_runs.train("pretrain", inputs, old, lr=1e-3)


@pytest.mark.parametrize("damage", ["checkpoints", "checkpoints/*/state.json", "run.json"])
def test_a_damaged_run_can_be_overwritten(inputs, old, damage):
    for path in old.glob(damage):
        shutil.rmtree(path) if path.is_dir() else path.write_text("{")
    assert small_runs.train("pretrain", inputs, old, **NEW).step == 2


def test_the_folder_of_the_first_release_can_be_overwritten(inputs, tmp_path):
    run = shutil.copytree(STORED / "run-1", tmp_path / "run")
    small_runs.train("pretrain", inputs, run, **NEW)
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step-00000002"]
    assert (run / "shape.json").exists()


def test_it_is_not_stored_and_the_earlier_precision_is_not_kept(inputs, old, monkeypatch, caplog):
    (old / "run.json").write_text((old / "run.json").read_text().replace('"fp32"', '"tf32"'))
    with monkeypatch.context() as patch, caplog.at_level("INFO"):
        patch.setattr(StopRequest, "is_due", lambda self: True)
        assert small_runs.train("pretrain", inputs, old, **NEW).step == 1
    assert "The same command without --overwrite carries on" in caplog.text
    stored, first = json.loads((old / "run.json").read_text())["options"], column(old, "tokens_per_s")
    assert (stored["overwrite"], stored["precision"]) == (False, "fp32")
    assert inspect(InspectOptions(data=str(old), step=2))["examples"]
    small_runs.train("pretrain", inputs, old, **NEW | {"overwrite": False})
    assert column(old, "tokens_per_s")[:-1] == first


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"data_dir": "missing"}, "missing"),
        ({"best_metric": "eval_nothing"}, "not a metric"),
        ({"max_seqlen": 9999}, "9999|9,999"),
        ({"from_pretrained": "RUN"}, "would remove --from_pretrained"),
        ({"from_pretrained": "RUN/best"}, "would remove --from_pretrained"),
        ({"weights": "RUN/ckpt.bin"}, "would remove --weights"),
        ({"weights": "RUN/checkpoints/step-00000004/weights.safetensors"}, "would remove --weights"),
    ],
)
def test_a_refused_command_removes_nothing(inputs, old, changes, message):
    before = contents(old)
    changes = {
        name: each.replace("RUN", str(old)) if "RUN" in str(each) else each for name, each in changes.items()
    }
    with pytest.raises(InputError, match=message):
        small_runs.train("pretrain", inputs, old, **NEW | changes)
    assert contents(old) == before


def test_damage_in_the_first_batch_removes_nothing(inputs, old, tmp_path):
    before, data = contents(old), tmp_path / "data"
    small_runs.built_folder(data)
    for shard in data.glob("train-*.gz"):
        shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(InputError, match="train-0000"):
        small_runs.train("pretrain", inputs, old, data_dir=str(data), **NEW)
    assert contents(old) == before


def test_a_dry_run_removes_nothing_and_counts_from_the_start(inputs, old):
    before = contents(old)
    assert small_runs.train("pretrain", inputs, old, dry_run=True, **NEW).estimate.steps_done == 0
    assert contents(old) == before


def test_a_folder_that_another_run_holds_is_left_alone(inputs, old, monkeypatch):
    before = contents(old)
    monkeypatch.setattr(run_folder, "_LOCK_WAIT", 0)
    with ExitStack() as other_run, pytest.raises(InputError, match="Another run"):
        run_folder.claim(old, other_run)
        small_runs.train("pretrain", inputs, old, **NEW)
    assert contents(old) == before


def test_a_requeued_job_keeps_its_progress(inputs, old, monkeypatch):
    before = contents(old)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    with pytest.raises(InputError, match="Slurm has requeued this job"):
        small_runs.train("pretrain", inputs, old, **NEW)
    assert contents(old) == before


@pytest.mark.parametrize(
    "files",
    [["saved_weights.pdparams"], ["run.json", "saved_weights.pdparams"], ["checkpoints/step-5/model.pt"]],
)
def test_another_tools_work_is_refused(inputs, tmp_path, files):
    before = add_files(tmp_path, files)
    with pytest.raises(InputError, match=r"did not make|removes only what a run wrote"):
        small_runs.train("pretrain", inputs, tmp_path, **NEW)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("vocab", ["best", "best/vocab.txt"])
def test_inputs_in_the_folder_stay(inputs, old, vocab):
    data = shutil.copy(inputs / "train.gz", old)
    new = {"from_pretrained": None, "model": str(old / "best" / "ernie_config.json"), "best_metric": None}
    for again in (True, False):  # the resume reads them all again
        changes = NEW | new | {"overwrite": again, "recipe": "plain"}
        small_runs.train("pretrain", inputs, old, data_dir=data, vocab=str(old / vocab), **changes)
    assert set(contents(old / "best")) == {"ernie_config.json", "vocab.txt", "tokenizer_rules.json"}


def write_texts(folder):
    lines = (GOLDEN / "input.txt").read_text("utf-8")
    for name, text in (("one.txt", lines), ("two.txt", lines[len(lines) // 8 :])):
        (folder / name).write_text(text, "utf-8")
    return str(folder / "one.txt"), str(folder / "two.txt")


def test_the_shards_of_other_text_go_and_those_of_this_text_are_used_again(inputs, tmp_path):
    run, (one, two), seen = tmp_path / "run", write_texts(tmp_path), []
    for text in (one, one, two):
        small_runs.train(
            "pretrain", inputs, run, text=text, data_dir=[], eval_data=[], best_metric=None, **NEW
        )
        (manifest,) = run.glob("shards-*/manifest.json")
        seen.append((manifest, manifest.stat().st_mtime_ns))
    assert seen[0] == seen[1] and seen[1][0] != seen[2][0]


def test_a_task_keeps_the_predictions_that_it_reads_and_the_shards_that_it_builds(inputs, tmp_path):
    run = shutil.copytree(inputs / "finetune", tmp_path / "run")
    add_files(run, ["shards-0123abcd/train-00000.gz"])
    read = shutil.copy(inputs / "colour-train.jsonl", run / "predictions" / "colour_test.jsonl")
    words = {"task_type": "MaskLM", "train": [{"text": "w1 w2 w3 red. " * 9}, {"text": "w4 blue. " * 9}]}
    tasks = {"colour": {"task_type": "classification", "train": read}, "words": words}
    usual = finetuning.options(inputs / "tasks.yaml", run, max_steps=2, overwrite=True)
    assert finetune(replace(usual, tasks=tasks)).finished
    assert list((run / "predictions").iterdir()) == [read]
    (shards,), (_,) = run.glob("shards-*"), run.glob("text-*")
    assert (shards / "manifest.json").exists()


def test_a_budget_is_planned_anew_and_only_a_run_that_starts_stores_its_plan(inputs, old, monkeypatch):
    monkeypatch.setattr(budget, "step_seconds", lambda *_: 25.0)
    monkeypatch.setattr(budget, "time", type("Stopped", (), {"monotonic": lambda: 0.0}))
    usual = NEW | {"max_steps": None, "eval_steps": 0, "eval_examples": 1}
    assert small_runs.train("pretrain", inputs, old, budget_minutes=1, **usual).step == 2
    before = contents(old)
    with pytest.raises(InputError, match="not a metric"):
        small_runs.train("pretrain", inputs, old, budget_minutes=1.5, best_metric="nothing", **usual)
    assert contents(old) == before
    assert small_runs.train("pretrain", inputs, old, budget_minutes=1.5, **usual).step == 3
    assert json.loads((old / "budget.json").read_text())["minutes"] == 1.5
    small_runs.train("pretrain", inputs, old, **NEW)
    assert not (old / "budget.json").exists()


def test_what_a_kill_leaves_of_the_earlier_run_is_never_resumed(inputs, old, monkeypatch):
    def killed(path):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(overwrite, "remove", killed)
        small_runs.train("pretrain", inputs, old, **NEW)
    with pytest.raises(InputError, match=r"no checkpoint to resume it from.*--overwrite"):
        small_runs.train("pretrain", inputs, old)
    assert small_runs.train("pretrain", inputs, old, **NEW).finished


@pytest.mark.soak
def test_two_ranks_overwrite_a_run_with_one_from_text(inputs, old, tmp_path):
    new, (text, _) = tmp_path / "new", write_texts(tmp_path)
    add_files(old, ["shards-0123abcd/train-00000.gz"])
    for folder in (old, new):
        arguments = small_runs.launched(
            "pretrain", inputs, folder, text=text, fused_ops=False, **NEW | FROM_TEXT
        )
        run_python(*arguments, cwd=tmp_path)
    assert_same_run(old, new)
    assert contents(old).keys() == contents(new).keys()

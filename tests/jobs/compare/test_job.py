import json
import logging
import shutil
from dataclasses import asdict

import numpy as np
import pytest
import yaml

from ernie_pt import CompareOptions, EvaluateOptions, InputError, compare, evaluate, finetune
from ernie_pt.jobs.compare import job
from ernie_pt.jobs.compare.table import format_comparison
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.tensors import all_shapes
from tests.support import STORED, run_cli
from tests.support.finetuning import MAKERS, made_up, options, save_model, write_tasks

USUAL = {"epochs": 1, "bsz": 8, "lr": [3e-3], "max_seqlen": 16, "seeds": [0], "fused_ops": False}


@pytest.fixture
def tasks(tmp_path):
    save_model(tmp_path / "start")
    return write_tasks(tmp_path, amount=made_up(tmp_path, "amount", "regression"))


@pytest.fixture
def made(monkeypatch):
    """Lists the task, the rate and the seed of each run that is made."""
    runs, tune = [], job.tune

    def recording(start, data, options, *rest):
        runs.append((data.entry.task.name, options.lr, options.seed))
        return tune(start, data, options, *rest)

    monkeypatch.setattr(job, "tune", recording)
    return runs


def compared(tasks, *models, **changes):
    models = [tasks.parent / model for model in models or ["start"]]
    return compare(
        CompareOptions(models=models, tasks=tasks, **{"out": tasks.parent / "out"} | USUAL | changes)
    )


def edit(tasks, **changes):
    entries = yaml.safe_load(tasks.read_text())
    write_tasks(tasks.parent, **{name: entry | changes for name, entry in entries.items()})


def test_each_score_is_that_of_a_plain_run_on_the_task_alone(tmp_path):
    save_model(tmp_path / "start")
    tasks = write_tasks(tmp_path, **{kind: made_up(tmp_path, kind, kind, dev=24) for kind in MAKERS})
    settings = {"epochs": 2, "dropout": 0.2, "layer_decay": 0.8, "accum_steps": 2, "warmup": 0.3}
    (model,) = compared(tasks, seeds=[0, 5], **settings).models
    for kind in MAKERS:
        plain = finetune(options(tasks, tmp_path / kind, train_datasets=[kind], seed=5, **settings))
        assert model.tasks[kind].by_seed[1] == plain.metrics["eval_score"]
    assert model.overall.by_seed == pytest.approx(np.mean([each.by_seed for each in model.tasks.values()], 0))
    assert {path.suffix for path in (tmp_path / "out").rglob("*") if path.is_file()} == {".json"}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_so_it_is_with_the_fused_operators(tasks, tmp_path, precision):
    settings = {"fused_ops": True, "precision": precision, "epochs": 3}
    (model,) = compared(tasks, seeds=[0, 1], **settings).models
    plain = finetune(options(tasks, tmp_path / "plain", seed=1, **settings))
    assert model.overall.by_seed[1] == plain.metrics["eval_score"]


def test_a_split_and_class_weights_are_part_of_a_task(tmp_path, made):
    save_model(tmp_path / "start")
    tasks = write_tasks(
        tmp_path, a=made_up(tmp_path, "a", "classification") | {"dev": None, "dev_ratio": 0.4}
    )
    for changes in ({}, {}, {"dev_seed": 1}, {"class_weights": "balanced"}):
        edit(tasks, **changes)
        (model,) = compared(tasks).models
    assert len(made) == 3
    assert model.overall.by_seed == [finetune(options(tasks, tmp_path / "plain")).metrics["eval_score"]]


def test_a_tasks_rates_and_epochs_win_and_the_best_rate_counts(tasks, tmp_path):
    edit(tasks, lr=[1e-6, 3e-3], epochs=6)
    comparison = compared(tasks, lr=[0.5], seeds=[0, 1])
    plain = {
        rate: [
            finetune(options(tasks, tmp_path / f"{rate}-{seed}", lr=rate, seed=seed, epochs=6)).metrics[
                "eval_score"
            ]
            for seed in (0, 1)
        ]
        for rate in (1e-6, 3e-3)
    }
    scores, best = comparison.models[0].tasks["amount"], max(plain, key=lambda rate: sum(plain[rate]))
    assert (scores.lr, scores.by_seed) == (best, plain[best]) and best == 3e-3
    assert scores.spread == pytest.approx(np.std(plain[best], ddof=1))
    assert "picked on the dev files" in format_comparison(comparison)


def test_finetune_follows_its_flags_and_says_so(tasks, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ernie_pt"), "propagate", True)
    before = finetune(options(tasks, tmp_path / "before"))
    edit(tasks, lr=1e-4, epochs=6)
    assert finetune(options(tasks, tmp_path / "after")) == before
    assert "amount has lr 0.0001" in caplog.text and "This run uses --epochs 1." in caplog.text


def test_only_new_runs_are_made(tasks, tmp_path, made):
    first = compared(tasks)
    assert compared(tasks, epochs=1.0, threads=1, precision="fp32") == first and len(made) == 1
    compared(tasks, seeds=[1, 0], lr=[1e-3, 3e-3])
    assert made[1:] == [("amount", 1e-3, 1), ("amount", 1e-3, 0), ("amount", 3e-3, 1)]
    write_tasks(
        tmp_path, **yaml.safe_load(tasks.read_text()), colour=made_up(tmp_path, "c", "classification")
    )
    shutil.copytree(tmp_path / "start", tmp_path / "moved")
    compared(tasks, "moved", "start")
    assert made[4:] == [("colour", 3e-3, 0)]
    compared(tasks, "start", save_model(tmp_path / "other", num_hidden_layers=1), train_datasets=["amount"])
    assert made[5:] == [("amount", 3e-3, 0)]


@pytest.mark.parametrize("what", ["weights", "config", "rules", "train", "dev", "metric", "epochs", "bsz"])
def test_a_change_is_never_served_an_old_score(tasks, tmp_path, made, what):
    compared(tasks)
    start, changes = tmp_path / "start", {}
    if what == "weights":
        model = read_model(start)
        write_ernie(start, model.config, model.weights | {"ln.bias": model.weights["ln.bias"] + 1})
    elif what == "config":
        save_model(start, num_attention_heads=4)
    elif what == "rules":
        rules = start / "tokenizer_rules.json"
        rules.write_text(json.dumps(json.loads(rules.read_text()) | {"lower": False}))
    elif what in ("train", "dev"):
        file = tmp_path / f"amount-{what}.jsonl"
        file.write_text(file.read_text().replace("red", "ann"))
    elif what == "metric":
        edit(tasks, metrics=["spearman"])
    else:
        changes = {what: 2}
    assert compared(tasks, **changes) == compared(tasks, out=tmp_path / "fresh", **changes) and len(made) == 3


def test_an_interruption_loses_only_the_run_in_hand(tasks, tmp_path, made, monkeypatch):
    tune = job.tune

    def interrupted(start, data, options, *rest):
        if options.seed == 1:
            raise KeyboardInterrupt
        return tune(start, data, options, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "tune", interrupted)
        compared(tasks, seeds=[0, 1, 2])
    resumed = compared(tasks, seeds=[0, 1, 2])
    assert [seed for *_, seed in made] == [0, 1, 2]
    assert resumed == compared(tasks, seeds=[0, 1, 2], out=tmp_path / "fresh")


@pytest.mark.parametrize("epochs", [1, 12], ids=["in the outputs", "in 30 steps"])
def test_a_run_that_is_not_finite_is_named_and_passed(tmp_path, epochs):
    save_model(tmp_path / "start")
    tasks = write_tasks(tmp_path, colour=made_up(tmp_path, "colour", "classification"))
    comparison = compared(tasks, lr=[1e30, 3e-3], epochs=epochs)
    scores = comparison.models[0].tasks["colour"]
    assert (scores.runs[0].score, scores.runs[0].collapse, scores.lr) == (None, "not finite", 3e-3)
    assert "on colour, lr 1e+30, seed 0: not finite" in format_comparison(comparison)
    assert compared(tasks, lr=[1e30], epochs=epochs).models[0].overall.mean == comparison.majority


def test_a_model_that_ignores_the_text_collapses_on_every_type_and_one_that_learns_does_not(tmp_path):
    model = read_model(save_model(tmp_path / "start"))
    blind = {name: 0 * array for name, array in model.weights.items()}
    write_ernie(save_model(tmp_path / "blind"), model.config, blind)
    kinds = ("classification", "regression", "ranking", "tagging")
    tasks = write_tasks(tmp_path, **{kind: made_up(tmp_path, kind, kind, train=96) for kind in kinds})
    (row,) = compared(tasks, "blind", freeze_encoder=True).models
    assert {each.runs[0].collapse for each in row.tasks.values()} == {"one constant prediction"}
    (row,) = compared(tasks, epochs=8, train_datasets=["classification"]).models
    assert row.tasks["classification"].runs[0].collapse is None


def test_random_weights_have_a_row_for_each_shape(tasks, tmp_path):
    config = read_model(tmp_path / "start").config
    write_ernie(save_model(tmp_path / "drawn"), config, normal_weights(all_shapes(config), 0.02, seed=0))
    save_model(tmp_path / "shallow", num_hidden_layers=1)
    rows = compared(tasks, "start", "drawn", "shallow", random_weights=True).models
    assert [row.name for row in rows if row.is_random] == [
        f"random like {tmp_path / name}" for name in ("start", "shallow")
    ]
    assert rows[3].overall.mean == rows[1].overall.mean != rows[0].overall.mean


def test_a_kept_model_gives_its_score(tasks, tmp_path, made):
    compared(tasks)
    (run,) = compared(tasks, keep_models=True).models[0].tasks["amount"].runs
    scores = evaluate(EvaluateOptions(model=run.folder, file=str(tmp_path / "amount-dev.jsonl")))
    assert scores["eval_amount_pearson"] == pytest.approx(run.score, abs=1e-3)
    compared(tasks, keep_models=True)
    assert len(made) == 2


def test_every_fault_shows_before_the_first_run(tasks, tmp_path, made):
    save_model(tmp_path / "causal", causal=True)
    save_model(tmp_path / "short", max_position_embeddings=12)
    for name, cause in (("absent", "no such folder"), ("causal", "is a causal model"), ("short", "only 12")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            compared(tasks, "start", name)
    good, late = made_up(tmp_path, "a", "regression"), made_up(tmp_path, "b", "classification")
    faults = {"no dev file": {"dev": None}, "lr must be": {"lr": "high"}, "nothing": {"label": "nothing"}}
    for cause, change in faults.items():
        with pytest.raises(InputError, match=cause):
            compared(write_tasks(tmp_path, a=good, b=late | change))
    for flag, value in (("seeds", []), ("seeds", [0, -1]), ("lr", [1e-3, -1]), ("bsz", 0)):
        with pytest.raises(InputError, match=f"--{flag}"):
            compared(tasks, **{flag: value})
    assert made == [] and not (tmp_path / "out").exists()


def test_a_model_that_changes_meanwhile_is_refused(tasks, tmp_path, monkeypatch):
    other, tune = save_model(tmp_path / "other", num_hidden_layers=1), job.tune
    monkeypatch.setattr(job, "tune", lambda *given: save_model(other, num_hidden_layers=3) and tune(*given))
    with pytest.raises(InputError, match="other has changed since"):
        compared(tasks, "start", "other")


def test_the_command_prints_one_json_document_and_a_line_for_each_run(tasks, tmp_path):
    other = save_model(tmp_path / "other", num_hidden_layers=1, max_position_embeddings=32)
    flags = [
        "--tasks",
        tasks,
        "--out",
        tmp_path / "out",
        "--seeds",
        0,
        1,
        "--lr",
        3e-3,
        "--epochs",
        1,
        "--bsz",
        8,
    ]
    said = run_cli("compare", tmp_path / "start", other, *flags, "--no_fused_ops", "--json")
    expected = compared(tasks, "start", "other", seeds=[0, 1], max_seqlen=32, out=tmp_path / "fresh")
    assert json.loads(said.stdout) == asdict(expected)
    assert sum(" on amount, lr 0.003, seed " in line for line in said.stderr.splitlines()) == 4
    assert "step" not in said.stderr


def test_stored_scores_are_served_and_bad_ones_refused(tmp_path, made):
    out, sample = shutil.copytree(STORED / "compare-1", tmp_path / "out"), STORED / "finetune-run-1"
    settings = CompareOptions(models=[sample / "start"], tasks=sample / "tasks.yaml", out=out, **USUAL)
    files = sorted((out / "scores").iterdir())
    records = [json.loads(file.read_text()) for file in files]
    scores = {task: each.mean for task, each in compare(settings).models[0].tasks.items()}
    assert scores == {record["task"]: record["score"] for record in records} and made == []
    for change, cause in (({"format_version": 2}, "Upgrade"), ({"score": "high"}, "Delete it")):
        files[0].write_text(json.dumps(records[0] | change))
        with pytest.raises(InputError, match=cause):
            compare(settings)


def test_rows_from_python_are_known_by_their_content(tmp_path, made):
    def score(*texts):
        rows = [{"text": text, "label": number % 2} for number, text in enumerate(texts)]
        tasks = {"a": {"task_type": "classification", "train": iter(rows), "dev": rows}}
        start = STORED / "finetune-run-1" / "start"
        compare(CompareOptions(models=[start], tasks=tasks, out=tmp_path / "out", **USUAL))
        return len(made)

    first = score("w1", "w2")
    assert first > 0 and score("w1", "w2") == first and score("w1", "w3") == 2 * first

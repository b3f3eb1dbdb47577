"""Compression from its options to a model that serves."""

import json
import shutil

import numpy as np
import pytest

from ernie_pt import (
    CompressOptions,
    ErnieTokenizer,
    EvaluateOptions,
    ExportOptions,
    InputError,
    compress,
    evaluate,
    export,
    finetune,
    load,
)
from ernie_pt.jobs.compress import budget, summary
from ernie_pt.jobs.compress.examples import Examples
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.model.surgery import with_only_words
from ernie_pt.objectives.distill import task as teaching
from ernie_pt.runs.metrics import read_metrics
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.train.guards.stop import StopRequest
from tests.support import ROOT, embedding, finetuning, launch
from tests.support.finetuning import MAKERS, TOKENIZER, json_lines, save_model, write_tasks
from tests.support.tiny_models import run_here

TYPES = [*MAKERS, "embedding"]
SHAPE = {"num_hidden_layers": 3, "num_attention_heads": 4}


@pytest.fixture(autouse=True)
def _one_timing(monkeypatch):
    monkeypatch.setattr(summary, "_LEAST_SECONDS", 1e-9)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Gives the folder of a task type, with `tasks.yaml`, `text.txt` and a `teacher` that has learned it."""
    made = {}

    def make(task_type):
        if task_type not in made:
            folder = made[task_type] = tmp_path_factory.mktemp(task_type)
            if task_type == "embedding":
                entry = embedding.made_up(folder, "t", train=160)
            else:
                entry = finetuning.made_up(folder, "t", task_type, train=160, dev=40)
            save_model(folder / "start", **SHAPE)
            tasks = write_tasks(folder, t=entry)
            steps = {"max_steps": 80, "eval_steps": 0, "save_steps": 0, "log_steps": 100}
            finetune(finetuning.options(tasks, folder / "teacher", bsz=16, dropout=0.0, **steps))
            random = np.random.default_rng(5)
            lines = [finetuning.colour_row(random)["text"] + " ann" * (n % 2) for n in range(200)]
            (folder / "text.txt").write_text("\n".join(lines))
        return made[task_type]

    return make


def options(folder, save_dir, **changes):
    usual = {"model": folder / "teacher", "tasks": folder / "tasks.yaml", "speedup": 3, "max_steps": 6}
    usual |= {"bsz": 16, "lr": 3e-3, "log_steps": 1, "fused_ops": False, "int8": False}
    return CompressOptions(save_dir=save_dir, **usual | changes)


def losses(folder, name="loss"):
    return [each[name] for each in read_metrics(folder) if "lr" in each]


def weights(folder):
    return read_model(folder).weights


@pytest.mark.parametrize("task_type", TYPES)
def test_each_type_of_task_keeps_its_score_and_serves_in_int8(taught, task_type, tmp_path):
    pytest.importorskip("onnx")
    folder = taught(task_type)
    result = compress(options(folder, tmp_path, max_steps=60, int8=True))
    teacher, student, int8 = result.models.values()
    assert student.score > 0.85 * teacher.score > 40
    assert np.mean(losses(tmp_path)[-10:]) < 0.7 * np.mean(losses(tmp_path)[:3])
    assert int8.megabytes < teacher.megabytes > 2 * student.megabytes
    for model, measured in ((folder / "teacher", teacher), (tmp_path, student), (tmp_path / "int8", int8)):
        scores = evaluate(EvaluateOptions(model=model, file=folder / "t-dev.jsonl", fused_ops=False))
        assert scores[f"eval_t_{result.metric}"] == pytest.approx(measured.score)


@pytest.mark.parametrize("task_type", TYPES)
def test_an_uncut_student_starts_without_a_loss_on_text_alone(taught, task_type, tmp_path):
    folder = taught(task_type)
    result = compress(options(folder, tmp_path, tasks=None, text=folder / "text.txt", speedup=1, lr=0.0))
    assert max(losses(tmp_path)) < 1e-5
    assert result.metric.endswith("against the teacher")
    assert result.models["student"].score == pytest.approx(result.models["teacher"].score)
    assert result.models["teacher"].score == pytest.approx(100)


@pytest.mark.parametrize("speedup, peak", [(1.5, 2.5e-4), (3, 1e-3), (4, 1e-3)])
def test_a_light_cut_takes_a_lower_rate(taught, tmp_path, speedup, peak):
    compress(options(taught("classification"), tmp_path, speedup=speedup, lr=None, warmup_steps=2))
    assert max(losses(tmp_path, "lr")) == pytest.approx(peak)


def test_the_soft_loss_is_the_divergence_of_the_two_models_scores(taught, tmp_path):
    folder = taught("classification")
    compress(options(folder, tmp_path, max_steps=1, bsz=200, lr=0.0, temperature=1.0))
    texts = list({row["text"] for row in json_lines(folder / "t-train.jsonl")})
    teacher, student = (
        np.array([[*each["scores"].values()] for each in load(model, fused_ops=False).predict(texts)])
        for model in (folder / "teacher", tmp_path)
    )
    expected = (teacher * np.log(teacher / student)).sum(axis=1).mean()
    assert losses(tmp_path, "soft_loss") == [pytest.approx(expected, rel=1e-3)]


def test_the_teacher_sees_each_batch_once_and_the_cache_changes_nothing(taught, tmp_path, monkeypatch):
    folder, calls, run_task = taught("tagging"), [], teaching.run_task

    def counted(network, *others):
        calls.append(network.encoder.config.num_hidden_layers == SHAPE["num_hidden_layers"])
        return run_task(network, *others)

    monkeypatch.setattr(teaching, "run_task", counted)
    compress(options(folder, tmp_path / "cached", max_examples=32))
    assert sum(calls) == 2
    monkeypatch.setattr(budget, "_cache_bytes", lambda: 0)
    compress(options(folder, tmp_path / "not", max_examples=32))
    assert sum(calls) == 2 + 6
    np.testing.assert_equal(weights(tmp_path / "cached"), weights(tmp_path / "not"))


def test_a_stopped_run_resumes_to_the_same_weights(taught, tmp_path, monkeypatch):
    folder = taught("span")
    given = {"text": folder / "text.txt", "max_examples": 200, "max_steps": 16}
    compress(options(folder, tmp_path / "whole", **given))
    with monkeypatch.context() as patch:
        answers = iter([False] * 4 + [True])
        patch.setattr(StopRequest, "is_due", lambda _: next(answers))
        stopped = compress(options(folder, tmp_path / "parts", **given))
    assert (stopped.step, stopped.finished, stopped.models) == (5, False, {})
    with pytest.raises(InputError, match="--state_weight: was 1"):
        compress(options(folder, tmp_path / "parts", state_weight=2, **given))
    compress(options(folder, tmp_path / "parts", **given))
    np.testing.assert_equal(weights(tmp_path / "parts"), weights(tmp_path / "whole"))


def test_accumulation_gives_the_losses_of_one_batch(taught, tmp_path):
    compress(options(taught("ranking"), tmp_path / "one"))
    compress(options(taught("ranking"), tmp_path / "parts", bsz=6, global_bsz=16))
    assert losses(tmp_path / "parts") == pytest.approx(losses(tmp_path / "one"), rel=1e-3)


@pytest.mark.soak
@pytest.mark.parametrize("length", [["--max_steps", 6], ["--budget_minutes", 0.05]])
def test_two_ranks_give_the_losses_of_one(taught, tmp_path, length):
    folder = taught("tagging")
    flags = [folder / "teacher", "--tasks", folder / "tasks.yaml", "--speedup", 3, "--bsz", 8, "--lr", 3e-3]
    flags += [*length, "--log_steps", 1, "--no_fused_ops", "--no_int8", "--save_dir", tmp_path / "two"]
    launch(2, ROOT / "tools" / "compress.py", *flags, cwd=tmp_path)
    plan = json.loads((tmp_path / "two/budget.json").read_text())["options"] if length[1] < 1 else {}
    compress(options(folder, tmp_path / "one", **plan))
    assert losses(tmp_path / "two")[:6] == pytest.approx(losses(tmp_path / "one")[:6], rel=1e-3)


@pytest.mark.parametrize(
    "minutes, plan",
    [(1, {"max_examples": 42, "max_steps": 38}), (30, {"max_examples": 300, "max_steps": 600})],
)
def test_a_budget_splits_its_time_and_a_resume_keeps_the_plan(taught, tmp_path, monkeypatch, minutes, plan):
    # Texts of 16 characters take the teacher half a second, and the student a fifteenth of that.
    texts = [f"w{a} w{b} w{c} red" for a in range(10, 20) for b in range(10, 20) for c in range(10, 13)]
    tasks = {
        "t": {"task_type": "classification", "train": texts, "dev": [{"text": "red", "label": "red"}] * 20}
    }
    monkeypatch.setattr(budget, "_costs", lambda *_: (1 / 32, 1 / 256 * 1.0666, 1))
    monkeypatch.setattr(budget, "time", type("Stopped", (), {"monotonic": lambda: 0.0}))
    monkeypatch.setattr("ernie_pt.jobs.compress.job.time", budget.time)
    given = options(
        taught("classification"),
        tmp_path,
        tasks=tasks,
        bsz=10,
        max_steps=None,
        budget_minutes=minutes,
        max_time=0,
    )
    compress(given)
    stored = json.loads((tmp_path / "budget.json").read_text())["options"]
    assert stored == pytest.approx(plan, rel=0.1)
    monkeypatch.delattr(budget, "_costs")
    assert compress(given).step == 2


def other_vocabulary(folder, **shape):
    order = [*range(5), *range(len(TOKENIZER) - 1, 4, -1)]
    model = with_only_words(read_model(save_model(folder, **shape)), order)
    write_ernie(folder, model.config, model.weights)
    TOKENIZER.with_only(order).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "task_type, make",
    [("classification", other_vocabulary), ("embedding", other_vocabulary), ("tagging", save_model)],
)
def test_a_narrower_pretrained_student_learns_the_task(taught, tmp_path, task_type, make):
    student = make(tmp_path / "student", hidden_size=24, num_hidden_layers=2)
    given = {"speedup": None, "student": student, "max_steps": 100, "lr": 1e-2}
    models = compress(options(taught(task_type), tmp_path / "run", **given)).models
    assert models["student"].score > 0.85 * models["teacher"].score
    assert ("state_loss" in read_metrics(tmp_path / "run")[0]) == (make is save_model)


def test_dropped_words_change_no_prediction(taught, tmp_path):
    folder = taught("classification")
    for name in ("all", "fewer"):
        compress(options(folder, tmp_path / name, drop_unused_words=name == "fewer"))
    kept = set(ErnieTokenizer.from_pretrained(tmp_path / "fewer").vocab)
    assert set(TOKENIZER.vocab) - kept == {"grey", "pink", "who", *finetuning.NAMES}
    texts = [row["text"] + " 北 reds" for row in json_lines(folder / "t-dev.jsonl")]
    assert load(tmp_path / "fewer", fused_ops=False).predict(texts) == load(
        tmp_path / "all", fused_ops=False
    ).predict(texts)


def test_a_published_teacher_takes_numbered_labels_in_the_order_given(taught, tmp_path):
    folder, names = taught("classification"), ["red", "blue", "green"]
    export(ExportOptions(model=folder / "teacher", format="hf", out=tmp_path / "published"))
    rows = [row | {"label": names.index(row["label"])} for row in json_lines(folder / "t-dev.jsonl")]
    task = {"task_type": "classification", "train": [row["text"] for row in rows], "dev": rows}
    given = {"model": tmp_path / "published", "speedup": 1, "lr": 0.0}
    with pytest.raises(InputError, match="list the teacher's under `labels`"):
        compress(options(folder, tmp_path / "run", tasks={"own": task}, **given))
    result = compress(options(folder, tmp_path / "run", tasks={"own": task | {"labels": names}}, **given))
    assert result.models["student"].score == result.models["teacher"].score > 90
    assert load(tmp_path / "run", "own", fused_ops=False).predict(["w1 blue"])[0]["label"] == "blue"


def test_a_sentence_transformers_teacher_keeps_its_modules(taught, tmp_path):
    pytest.importorskip("onnx")
    folder, teacher, run = taught("embedding"), tmp_path / "teacher", tmp_path / "run"
    export(
        ExportOptions(model=folder / "start", format="sentence-transformers", pooling="first", out=teacher)
    )
    given = {"model": teacher, "tasks": None, "text": folder / "text.txt", "speedup": 1, "lr": 0.0}
    compress(options(folder, run, int8=True, **given))
    expected, found, int8 = (
        load(each, fused_ops=False).encode(["w1 red", "w2"]) for each in (teacher, run, run / "int8")
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(int8, expected, atol=0.15)
    compress(options(taught("classification"), run, overwrite=True))
    assert not {"int8", "modules.json", "1_Pooling"} & {each.name for each in run.iterdir()}


def test_a_cut_student_trains_on_and_exports(taught, tmp_path):
    folder = taught("classification")
    compress(options(folder, tmp_path / "cut", speedup=6))
    assert read_model(tmp_path / "cut").config.num_attention_heads < SHAPE["num_attention_heads"]
    finetune(
        finetuning.options(
            folder / "tasks.yaml", tmp_path / "tuned", from_pretrained=tmp_path / "cut", max_steps=2
        )
    )
    notes = export(ExportOptions(model=tmp_path / "tuned", format="hf", out=tmp_path / "hf"))
    assert any("heads of zeros" in note for note in notes)
    own, exported = (
        load(tmp_path / name, fused_ops=False).predict(["w1 red"])[0] for name in ("tuned", "hf")
    )
    assert exported["scores"] == pytest.approx(own["scores"], abs=1e-6)


def test_text_is_cut_between_sentences_and_a_table_of_pairs_is_read_as_such(tmp_path):
    sentences = [f"This is the sentence that has number {number}." for number in range(40)]
    (tmp_path / "a.txt").write_text(" ".join(sentences) + "\n\nShort.\nShort.\n")
    (tmp_path / "b.csv").write_text('query,passage\nwho,"ann, bob"\n')

    def read(name, **changes):
        entry = TaskEntry(task=Task(name="t", task_type="regression", max_seqlen=32))
        given = options(tmp_path, tmp_path / "run", text=tmp_path / name, **changes)
        return [each.texts for each in Examples(entry, given).first(None)]

    pieces = [text for (text,) in read("a.txt")]
    assert pieces.count("Short.") == 1 and max(map(len, pieces)) <= 96
    assert " ".join(each for each in pieces if each != "Short.") == " ".join(sentences)
    assert {len(each) for each in read("a.txt", pairs=True)} == {2}
    assert read("b.csv") == [["who", "ann, bob"]]


def test_the_command_prints_the_table(taught, tmp_path, capsys):
    folder = taught("classification")
    flags = ["--tasks", folder / "tasks.yaml", "--speedup", 3, "--epochs", 1, "--no_fused_ops", "--no_int8"]
    run_here("compress", *map(str, [folder / "teacher", *flags, "--save_dir", tmp_path]))
    header, teacher, student = (line.split() for line in capsys.readouterr().out.splitlines()[-3:])
    assert header == ["acc", "kept", "MB", "examples/s", "speed-up"]
    assert (teacher[0], teacher[2], teacher[5], student[0]) == ("teacher", "100.0%", "1.0", "student")


def own_int8_folder(folder, run):
    (run / "int8").mkdir(parents=True)
    return {"int8": True}


def blank_text(folder, run):
    (run.parent / "blank.txt").write_text("\n \n")
    return {"tasks": None, "text": run.parent / "blank.txt"}


REFUSALS = {
    "either --speedup": lambda folder, run: {"student": folder / "start"},
    "Give --tasks, --text or both": lambda folder, run: {"tasks": None},
    "--max_steps and --epochs both": lambda folder, run: {"epochs": 1},
    "has no task to teach": lambda folder, run: {"model": folder / "start"},
    "cannot be cut by more than": lambda folder, run: {"speedup": 500},
    "one of t": lambda folder, run: {"task": "other"},
    "--pairs does not suit": lambda folder, run: {"pairs": True},
    "cannot be standard input": lambda folder, run: {"text": "-"},
    "is regression, but": lambda folder, run: {"tasks": {"t": {"task_type": "regression", "train": ["a"]}}},
    "needs the teacher's tokenizer": lambda folder, run: {
        "speedup": None,
        "student": other_vocabulary(run.parent / "other"),
    },
    "would write over": lambda folder, run: {"model": shutil.copytree(folder / "teacher", run)},
    "is no ONNX export": own_int8_folder,
    "no text to learn on": blank_text,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_mistake_is_refused_before_anything_is_written(taught, tmp_path, message):
    folder, run = taught("tagging"), tmp_path / "run"
    changes = REFUSALS[message](folder, run)
    before = sorted(run.rglob("*"))
    with pytest.raises(InputError, match=message):
        compress(options(folder, run, **changes))
    assert sorted(run.rglob("*")) == before

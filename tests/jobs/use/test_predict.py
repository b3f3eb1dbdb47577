import json
import shutil

import pytest

from ernie_pt import EvaluateOptions, InputError, PredictOptions, evaluate, finetune, predict
from ernie_pt.cli.main import main
from ernie_pt.model.formats import read_model, write_ernie
from tests.support import STORED, run_cli
from tests.support.finetuning import json_lines, made_up, options, write_tasks


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    sizes = {"a": 2, "b": 5, "c": 2}
    entries = {
        name: made_up(folder, name, "classification", train=40, classes=n) for name, n in sizes.items()
    }
    result = finetune(
        options(write_tasks(folder, **entries, d=made_up(folder, "d", "regression")), folder / "run")
    )
    return folder, result.metrics


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[0] / "run", tmp_path / "copy")


def test_heads_are_found_by_name_in_any_order(trained, copy):
    folder, metrics = trained
    stored = json.loads((copy / "tasks.json").read_text())
    (copy / "tasks.json").write_text(json.dumps(stored | {"tasks": dict(reversed(stored["tasks"].items()))}))
    for name in "bc":
        file = folder / f"{name}-dev.jsonl"
        found = predict(PredictOptions(model=copy, file=file, task=name))
        assert found == json_lines(copy / "predictions" / f"{name}_dev.jsonl")
        scores = evaluate(EvaluateOptions(model=str(copy), file=str(file), task=name))
        assert scores[f"eval_{name}_acc"] == metrics[f"eval_{name}_acc"]


@pytest.mark.parametrize("names", [["encoder_stack.block.1.ffn.o.bias"], ["pooler.weight", "pooler.bias"]])
def test_a_missing_tensor_is_named(trained, copy, names):
    stored = read_model(copy)
    write_ernie(
        copy, stored.config, {key: value for key, value in stored.weights.items() if key not in names}
    )
    with pytest.raises(InputError, match=f"lacks the tensor {names[0]}"):
        predict(PredictOptions(model=copy, file=trained[0] / "b-dev.jsonl", task="b"))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"format_version": 1', '"format_version": 2', "format version 2, and this release reads up to 1"),
        ('"pink",', "", r"lacks the tensor 'b.weight' of shape \[32, 4\]"),
        ('"max_seqlen": 16', '"max_seqlen": "16"', "max_seqlen of the task 'b' cannot be '16'"),
        ('"b": {', '"x": 1, "b": {', "the task 'x' needs a known task_type"),
    ],
)
def test_a_changed_task_record_is_refused(trained, copy, old, new, message):
    (copy / "tasks.json").write_text((copy / "tasks.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        predict(PredictOptions(model=copy, file=trained[0] / "b-dev.jsonl", task="b"))


@pytest.mark.parametrize(
    "model, changes, message",
    [
        ("run", {}, "has several tasks. Give --task with one of: a, b, c, d"),
        ("run", {"task": "e"}, "has no task 'e'"),
        ("run", {"task": "a", "id": "key"}, "line 1: there is no 'key'"),
        ("start", {}, "has no task head"),
    ],
)
def test_a_wrong_choice_is_named(trained, model, changes, message):
    with pytest.raises(InputError, match=message):
        predict(PredictOptions(model=trained[0] / model, file=trained[0] / "a-dev.jsonl", **changes))


def test_the_submission_table_keeps_order_and_ids_and_has_real_scores(trained, tmp_path):
    (tmp_path / "in.csv").write_text("Key;Review\n009;w1 w2 w3 red\n3;\n=7;blue\n")
    found = predict(
        PredictOptions(
            model=trained[0] / "run",
            file=tmp_path / "in.csv",
            task="d",
            text="review",
            id="key",
            out=tmp_path / "new" / "d.tsv",
        )
    )
    rows = [line.split("\t") for line in (tmp_path / "new" / "d.tsv").read_text().splitlines()]
    assert [row[0] for row in rows] == ["index", "009", "3", "'=7"]
    assert [float(row[1]) for row in rows[1:]] == [each["score"] for each in found]
    assert len({each["score"] for each in found}) == 3


def test_the_command_labels_lines_from_a_pipe(trained):
    lines = run_cli(
        "predict", trained[0] / "run", "-", "--task", "a", input="w1 red\n北京\n"
    ).stdout.splitlines()
    assert [(row["id"], list(row["scores"])) for row in map(json.loads, lines)] == [
        (n, ["green", "red"]) for n in (0, 1)
    ]


def test_evaluate_prints_a_confusion_matrix(trained, capsys, monkeypatch):
    monkeypatch.setattr("ernie_pt.cli.main._log_to_stderr", lambda: None)
    folder, arguments = (
        trained[0],
        ["evaluate", str(trained[0] / "run"), str(trained[0] / "a-dev.jsonl"), "--task", "a"],
    )
    files = folder / "a-dev.jsonl", folder / "run" / "predictions" / "a_dev.jsonl"
    pairs = list(zip(*([row["label"] for row in json_lines(file)] for file in files), strict=True))
    counts = [[pairs.count((true, guess)) for guess in ("green", "red")] for true in ("green", "red")]
    main([*arguments, "--json"])
    assert json.loads(capsys.readouterr().out)["confusion"] == {"labels": ["green", "red"], "counts": counts}
    main(arguments)
    assert capsys.readouterr().out.splitlines()[-1].split() == ["red", *map(str, counts[1])]


def test_the_stored_format_1_opens(tmp_path):
    (tmp_path / "in.txt").write_text("w1 Anns Bob red w2\n")
    found = {
        task: predict(PredictOptions(model=STORED / "tuned-v1", file=tmp_path / "in.txt", task=task))[0]
        for task in ("colour", "names")
    }
    assert found["colour"]["label"] == "red"
    assert [(each["type"], each["text"]) for each in found["names"]["entities"]] == [
        ("PER", "Anns Bob"),
        ("COL", "red"),
    ]

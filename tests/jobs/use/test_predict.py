import io
import json
import logging
import shutil

import pytest

from ernie_pt import EvaluateOptions, InputError, PredictOptions, evaluate, finetune, predict
from ernie_pt.cli.main import main
from ernie_pt.jobs.use.predict import stream_predictions
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.runs.record import read_run
from ernie_pt.tasks.heads import read_heads
from tests.support import STORED, run_cli
from tests.support.finetuning import json_lines, made_up, options, write_rows, write_tasks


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
        ('"format_version": 2', '"format_version": 3', "format version 3, and this release reads up to 2"),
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


WAYBILL = "李明北京中山道7058291"


def entities_of(model, **changes):
    (found,) = predict(PredictOptions(model=model, file=[WAYBILL], **changes))
    return [(each["type"], each["text"]) for each in found["entities"]], found["words"]


def test_the_stored_format_2_cuts_plain_text_as_it_was_trained():
    expected = [("PER", "李明"), ("LOC", "北京中山道7"), ("TEL", "058291")]
    assert entities_of(STORED / "tuned-v2") == (expected, list(WAYBILL))


def test_the_stored_format_2_keeps_a_san_head_thresholds_and_the_planned_steps():
    model = STORED / "tuned-v2-heads"
    (pair,) = predict(PredictOptions(model=model, task="pairs", file=[{"a": "w1 green w2", "b": "w3 who"}]))
    assert pair["scores"] == pytest.approx({"green": 0.999676, "none": 0.000179, "red": 0.000146}, abs=2e-6)
    found = predict(PredictOptions(model=model, task="colours", file=["w1 red blue w2"]))[0]["scores"]
    assert found == pytest.approx({"blue": 0.92543, "green": 0.55347, "red": 0.55773}, abs=2e-5)
    thresholds = read_heads(model, 16)["colours"].settings["thresholds"]
    assert thresholds == pytest.approx({"blue": 0.48999, "green": 0.39009, "red": 0.42536}, abs=1e-5)
    assert read_run(model)["steps"] == 256


def test_a_tagger_of_format_1_tells_its_cut_from_its_dev_predictions_or_a_flag(tmp_path, caplog):
    old = shutil.copytree(STORED / "tuned-v2", tmp_path / "old")
    record = json.loads((old / "tasks.json").read_text()) | {"format_version": 1}
    del record["tasks"]["waybill"]["cut"]
    (old / "tasks.json").write_text(json.dumps(record))
    assert entities_of(old, cut="characters")[1] == list(WAYBILL) and "--cut" not in caplog.text
    assert entities_of(old)[1][-1] == "7058291" and "give --cut characters" in caplog.text
    (old / "predictions").mkdir()
    write_rows(old / "predictions" / "waybill_dev.jsonl", [{"id": 0, "words": list("上海2号028735")}])
    assert entities_of(old)[1] == list(WAYBILL)


def test_a_long_file_is_written_a_chunk_at_a_time(trained, tmp_path, monkeypatch, caplog):
    (tmp_path / "in.txt").write_text("".join(f"{'w1 ' * n}red\n" for n in range(20)))
    given = {"model": trained[0] / "run", "file": tmp_path / "in.txt", "task": "d", "format": "tsv"}
    whole, out = predict(PredictOptions(**given)), io.BytesIO()
    monkeypatch.setattr("ernie_pt.tasks.features._EXAMPLES_AT_ONCE", 8)
    caplog.set_level(logging.INFO)
    assert [out.getvalue().count(b"\n") for _ in stream_predictions(PredictOptions(**given), out)] == [
        9,
        17,
        21,
    ]
    header, *rows = (line.split("\t") for line in out.getvalue().decode().splitlines())
    assert header == ["index", "prediction"] and [int(row[0]) for row in rows] == list(range(20))
    assert [float(row[1]) for row in rows] == pytest.approx([each["score"] for each in whole], abs=1e-5)
    for said in ("20 examples.", "read as a text on each line", "line 1: [CLS] red [SEP]", "6 had over 16"):
        assert said in caplog.text


def test_a_late_fault_shows_before_anything_is_written(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("ernie_pt.tasks.features._EXAMPLES_AT_ONCE", 2)
    file, out = write_rows(tmp_path / "in.jsonl", [*[{"text": "w1"}] * 9, {"txet": "w1"}]), io.BytesIO()
    with pytest.raises(InputError, match="line 10: there is no 'text'"):
        list(stream_predictions(PredictOptions(model=trained[0] / "run", file=file, task="a"), out))
    assert not out.getvalue()


def test_rows_from_python_are_predicted_and_scored_as_their_file_is(trained):
    folder, metrics = trained
    rows, given = json_lines(folder / "b-dev.jsonl"), {"model": folder / "run", "task": "b"}
    found = predict(PredictOptions(file=(row["text"] for row in rows), **given))
    assert found == json_lines(folder / "run" / "predictions" / "b_dev.jsonl")
    assert evaluate(EvaluateOptions(file=iter(rows), **given))["eval_b_acc"] == metrics["eval_b_acc"]

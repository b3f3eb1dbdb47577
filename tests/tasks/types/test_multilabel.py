"""Sets of labels: how they are read, scored and decided."""

import json

import numpy as np
import pytest
from sklearn import metrics

from ernie_pt import EvaluateOptions, InputError, PredictOptions, evaluate, finetune, predict
from ernie_pt.tasks.metrics import best_threshold
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.training.splits import read_training
from tests.support.finetuning import json_lines, made_up, options, write_rows, write_tasks

SETS = [["房间", "服务"], [], ["服务"], ["房间"]]


def labels_read(folder, name, content, **settings):
    (folder / name).write_text(content, encoding="utf-8")
    (entry,) = read_task_file(write_tasks(folder, t={"task_type": "multilabel", "train": name} | settings))
    return [example.label for example in read_training(entry, None)[1]]


def table(*cells, delimiter="\t", header="label"):
    return f"text{delimiter}{header}\n" + "".join(f"w{n}{delimiter}{cell}\n" for n, cell in enumerate(cells))


def as_json(*values):
    return "".join(json.dumps({"text": "w1", "label": value}) + "\n" for value in values)


NAMED = {"labels": ["房间", "服务"]}
COLUMNS = {"label": ["房间", "服务"]}


@pytest.mark.parametrize(
    "name, content, settings",
    [
        ("a.jsonl", as_json(*SETS), {}),
        ("a.jsonl", as_json("服务,房间", None, ["服务", "服务"], "房间"), {}),
        ("a.jsonl", as_json([0, 1], [], 1, [0]), NAMED),
        ("a.jsonl", as_json([1, 1], [0, 0], [0, 1], [1.0, 0.0]), NAMED),
        ("a.tsv", table("房间,服务", "", "服务,", " 房间 "), {}),
        ("a.tsv", table("房间\uff0c服务", "", "服务", "房间,房间"), {}),
        ("a.tsv", table("房间、服务", "[]", "服务", "房间"), {}),
        ("a.tsv", table("房间 | 服务", "", "服务", "房间"), {}),
        ("a.tsv", table("房间##服务", "", "服务", "房间"), {"separator": "##"}),
        ("a.tsv", table("房间 服务", "", "服务", "房间"), {"separator": " "}),
        ("a.tsv", table("房间 服务", "", "服务", "房间"), NAMED),
        ("a.tsv", table("1 1", "0 0", "0 1", "1 0"), NAMED),
        ("a.tsv", table("['房间' '服务']", "[]", "['服务']", '["房间"]'), {}),
        ("a.tsv", table("('房间', '服务')", "()", "('服务',)", "{'房间'}"), {}),
        ("a.tsv", table("[房间, 服务]", "set()", "{服务}", "[房间]"), {}),
        ("a.csv", table('"房间,服务"', "", "服务", "房间", delimiter=","), {}),
        ("a.csv", table("房间;服务", "", "服务", "房间", delimiter=","), {}),
        ("a.csv", table("1,1", "0,0", "1,0", "0,1", delimiter=",", header="服务,房间"), COLUMNS),
        ("a.csv", table("x,X", ",", ",x", "x,", delimiter=",", header="房间,服务"), COLUMNS),
        (
            "a.csv",
            table("TRUE,1.0", "FALSE,0.0", "FALSE,1E+00", "TRUE,0.00", delimiter=",", header="房间,服务"),
            COLUMNS,
        ),
    ],
)
def test_every_spelling_gives_the_same_sets(tmp_path, name, content, settings):
    assert labels_read(tmp_path, name, content, **settings) == SETS


def test_rows_of_0_and_1_without_names_number_their_labels(tmp_path):
    assert labels_read(tmp_path, "a.jsonl", as_json([0, 1, 0], [1, 1, 0])) == [["1"], ["0", "1"]]
    assert labels_read(tmp_path, "a.jsonl", as_json([0, 1], [1], [])) == [["0", "1"], ["1"], []]


def test_rows_from_python_may_hold_any_collection(tmp_path):
    values = [np.array(SETS[0]), float("nan"), ("服务",), {"房间"}]
    rows = [{"text": "w1", "label": value} for value in values]
    tasks = options(write_tasks(tmp_path), tmp_path / "run")
    tasks = type(tasks)(**vars(tasks) | {"tasks": {"t": {"task_type": "multilabel", "train": rows}}}).tasks
    assert [example.label for example in read_training(read_task_file(tasks)[0], None)[1]] == SETS


@pytest.mark.parametrize(
    "name, content, settings, message",
    [
        ("a.tsv", table("food, drink|price", "price"), {}, "both ',' and '|'.*`separator`"),
        ("a.tsv", table("room service", "price"), {}, "line 2: 'room service' may be one label or several"),
        ("a.csv", table("房间,服务", "房间", "服务", delimiter=","), {}, "line 2: expected 2 columns"),
        (
            "a.tsv",
            table("1\t0", "\t1", header="房间\t服务"),
            COLUMNS,
            "line 3: the label '房间' must be 0 or 1",
        ),
        ("a.tsv", table("1\t-1", header="房间\t服务"), COLUMNS, "but is '-1'"),
        ("a.jsonl", as_json([1, 1], [0, 0], [1]), NAMED, "line 3: expected a 0 or a 1 for each of 2"),
        ("a.jsonl", as_json(["房间"], ["价格"]), NAMED, "line 2: the label '价格' is not one"),
        ("a.jsonl", as_json([["房间"]]), {}, "line 1: expected a text"),
        ("a.jsonl", as_json([], []), {}, "must have from 2"),
        ("a.jsonl", as_json(*SETS), {"separator": ""}, "separator is empty"),
        ("a.jsonl", as_json(*SETS), COLUMNS | {"labels": ["a", "b"]}, "columns in label are the labels"),
        (
            "a.jsonl",
            as_json("a", "b"),
            {"task_type": "classification", "threshold": 0.3},
            "only for multilabel",
        ),
        ("a.jsonl", as_json(*SETS), {"task_type": "classification"}, "is a list.*task_type: multilabel"),
    ],
)
def test_what_is_not_certain_is_refused(tmp_path, name, content, settings, message):
    with pytest.raises(InputError, match=message):
        labels_read(tmp_path, name, content, **settings)


@pytest.mark.parametrize(
    "cells, warns",
    [
        (["房间,服务", "房间", "价格"], True),
        (["a|b", "b|c"], True),
        (["['a']", "['b']"], True),
        (["Food, Drink", "Arts, Crafts", "[other]"], False),
    ],
)
def test_classes_that_look_like_lists_are_named(tmp_path, caplog, cells, warns):
    labels_read(tmp_path, "a.tsv", table(*cells), task_type="classification")
    assert ("task_type: multilabel" in caplog.text) == warns


def test_a_separator_that_was_not_found_is_warned_of(tmp_path, caplog):
    labels_read(tmp_path, "a.tsv", table("a/b", "a", "b"))
    assert "No row of t has two labels" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_the_best_threshold_is_that_of_a_search(seed):
    random = np.random.default_rng(seed)
    truth = random.random(60) < 0.3
    scores = (0.05 + 0.3 * truth + 0.6 * random.random(60)).round(1 + seed % 2)
    best = max(metrics.f1_score(truth, scores >= each) for each in set(scores))
    assert metrics.f1_score(truth, scores > best_threshold(truth, scores)) == pytest.approx(best)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multilabel")
    entry = made_up(folder, "t", "multilabel", train=120, dev=80)
    entry |= {"test": entry["dev"], "metrics": ["f1mic", "f1mac", "precision", "recall", "acc"]}
    settings = options(write_tasks(folder, t=entry), folder / "run", epochs=2)
    return settings, finetune(settings)


def test_scores_are_scikit_learns_under_the_stored_thresholds(tuned):
    settings, result = tuned
    run, dev = settings.save_dir, settings.tasks.with_name("t-dev.jsonl")
    stored = json.loads((run / "tasks.json").read_text())["tasks"]["t"]["thresholds"]
    found = predict(PredictOptions(model=run, file=dev))
    assert found == json_lines(run / "predictions" / "t_test.jsonl")
    assert found == json_lines(run / "predictions" / "t_dev.jsonl")
    names = list(stored)
    truth = np.array([[name in row["label"] for name in names] for row in json_lines(dev)])
    chosen = np.array([[name in each["labels"] for name in names] for each in found])
    chances = np.array([[each["scores"][name] for name in names] for each in found])
    assert (chosen == (chances > list(stored.values()))).all()
    assert (chosen != truth).any()
    assert metrics.f1_score(truth, chosen, average="macro") > metrics.f1_score(
        truth, chances > 0.5, average="macro"
    )
    expected = {
        "eval_t_f1mic": 100 * metrics.f1_score(truth, chosen, average="micro"),
        "eval_t_f1mac": 100 * metrics.f1_score(truth, chosen, average="macro"),
        "eval_t_precision": 100 * metrics.precision_score(truth, chosen, average="micro"),
        "eval_t_recall": 100 * metrics.recall_score(truth, chosen, average="micro"),
        "eval_t_acc": 100 * metrics.accuracy_score(truth, chosen),
    }
    reordered = evaluate(EvaluateOptions(model=run, file=dev, labels=[name.upper() for name in names[::-1]]))
    for scores in (result.metrics, reordered, evaluate(EvaluateOptions(model=run, file=dev))):
        assert {name: scores[name] for name in expected} == pytest.approx(expected)
    each = [scores["classes"][name]["f1"] / 100 for name in names]
    assert each == pytest.approx(metrics.f1_score(truth, chosen, average=None))


def test_a_finished_run_that_is_started_again_keeps_its_thresholds(tuned):
    settings, _ = tuned
    before = (settings.save_dir / "tasks.json").read_text()
    finetune(settings)
    assert (settings.save_dir / "tasks.json").read_text() == before


def test_a_fixed_threshold_is_kept_and_a_table_joins_the_labels(tmp_path):
    entry = made_up(tmp_path, "t", "multilabel") | {"threshold": 0.01}
    finetune(options(write_tasks(tmp_path, t=entry), tmp_path / "run"))
    rows = write_rows(tmp_path / "in.jsonl", [{"text": "w1"}])
    predict(PredictOptions(model=tmp_path / "run", file=rows, out=tmp_path / "out.tsv"))
    assert (tmp_path / "out.tsv").read_text() == "index\tprediction\n0\tblue,green,red\n"

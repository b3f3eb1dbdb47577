"""A made-up task type, added by one class and one entry in the table, goes through every command."""

import json
import re

import numpy as np
import pytest

from ernie_pt import (
    EvaluateOptions,
    ExportOptions,
    InputError,
    PredictOptions,
    evaluate,
    export,
    finetune,
    predict,
)
from ernie_pt.tasks.heads import read_heads
from ernie_pt.tasks.types.rows import RowType
from ernie_pt.tasks.types.table import TYPES
from tests.support.finetuning import json_lines, options, sentence, write_rows, write_tasks

SQUARES = {"red": "a1", "green": "a3", "blue": "c1", "grey": "c3", "pink": "b2"}


class Square(RowType):
    """A square of a chessboard, such as b2, learnt as two numbers."""

    text_columns = ("clue",)
    label_column = "square"
    problem_type = "regression"
    loss = "mse"
    answer_key = "square"
    metrics = ("hits", "same_file")

    def resolve_labels(self, task, examples):
        for example in examples:
            example.label = example.label.lower()
            if not re.fullmatch("[a-h][1-8]", example.label):
                raise InputError(f"{example.place}: {example.label!r} is not a square.")

    def target(self, example, maker):
        file, rank = example.label
        return np.array([ord(file) - ord("a"), int(rank) - 1], np.float32)

    def output_names(self, labels):
        return ("file", "rank")

    def decode(self, task, example, outputs):
        ((_, logits),) = outputs
        file, rank = logits[0].round().clip(0, 7).astype(int)
        return {"square": f"{'abcdefgh'[file]}{rank + 1}"}

    def default_metrics(self, task):
        return ("hits",)

    def measure(self, task, examples, predictions):
        pairs = [(each.label, found["square"]) for each, found in zip(examples, predictions, strict=True)]
        return {
            "hits": np.mean([truth == guess for truth, guess in pairs]),
            "same_file": np.mean([truth[0] == guess[0] for truth, guess in pairs]),
        }


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    monkeypatch.setitem(TYPES, "square", Square())
    random = np.random.default_rng(0)
    for split, count in (("train", 160), ("dev", 20)):
        colours = random.choice(list(SQUARES), count)
        rows = [{"clue": sentence(random, each), "square": SQUARES[each].upper()} for each in colours]
        write_rows(tmp_path / f"{split}.jsonl", rows)
    board = {"task_type": "square", "train": "train.jsonl", "dev": "dev.jsonl"}
    return write_tasks(tmp_path, board=board | {"metrics": ["hits", "same_file"]})


def test_it_is_trained_saved_loaded_and_used(tmp_path, tasks, monkeypatch):
    run = tmp_path / "run"
    finetune(options(tasks, run, epochs=8, dropout=0.0, dropout_p=0.0))
    scores = json.loads((run / "predictions" / "scores.json").read_text())
    assert scores == {"board_dev": {"hits": 100, "same_file": 100}}
    truth = [row["square"].lower() for row in json_lines(tmp_path / "dev.jsonl")]
    assert [row["square"] for row in json_lines(run / "predictions" / "board_dev.jsonl")] == truth

    head = read_heads(run, 32)["board"]
    assert (head.task_type, head.output_names, head.weight.shape) == ("square", ("file", "rank"), (32, 2))

    clues, table = tmp_path / "clues.txt", tmp_path / "squares.tsv"
    clues.write_text("w1 blue w2\nw3 w4 pink\n")
    found = predict(PredictOptions(model=run, file=clues, out=table))
    assert found == [{"id": 0, "square": "c1"}, {"id": 1, "square": "b2"}]
    assert table.read_text() == "index\tprediction\n0\tc1\n1\tb2\n"

    marked = tmp_path / "marked.csv"
    marked.write_text("clue,square\nw1 red w2,A1\nw1 red w2,a2\nw5 w6 grey,c1\nw5 w6 grey,h8\n")
    assert evaluate(EvaluateOptions(model=run, file=marked)) == {
        "eval_board_hits": 25,
        "eval_board_same_file": 75,
        "examples": 4,
    }

    export(ExportOptions(model=run, format="hf", out=tmp_path / "hf"))
    config = json.loads((tmp_path / "hf" / "config.json").read_text())
    assert (config["id2label"], config["problem_type"]) == ({"0": "file", "1": "rank"}, "regression")

    monkeypatch.delitem(TYPES, "square")
    with pytest.raises(InputError, match="the task 'board' needs a known task_type"):
        read_heads(run, 32)


def test_its_own_rules_are_enforced(tmp_path, tasks):
    with pytest.raises(InputError, match="--adv_train is only for classification, regression, ranking, mul"):
        finetune(options(tasks, tmp_path / "run", adv_train=True))
    write_rows(tmp_path / "dev.jsonl", [{"clue": "red", "square": "z9"}])
    with pytest.raises(InputError, match=r"dev\.jsonl, line 1: 'z9' is not a square"):
        finetune(options(tasks, tmp_path / "run"))
    write_tasks(tmp_path, board={"task_type": "square", "train": "train.jsonl", "metrics": ["acc"]})
    with pytest.raises(InputError, match=r"metrics cannot be 'acc' here\. Known: hits, same_file"):
        finetune(options(tasks, tmp_path / "run"))

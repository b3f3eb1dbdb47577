import json

import openpyxl
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest

from ernie_pt import InputError, InspectOptions, inspect
from ernie_pt.cli.inspect_text import format_report
from tests.support import run_python
from tests.support.finetuning import TOKENIZER, write_rows, write_tasks

ROWS = [
    {"Review": "w1 reds", "label": "pos"},
    {"Review": "w2 " * 9 + "blue", "label": "neg"},
    {"Review": "\x1b[2J", "label": "pos"},
]


@pytest.fixture
def tasks(tmp_path):
    write_rows(tmp_path / "a.jsonl", ROWS)
    (tmp_path / "test.txt").write_text("w3\n")
    mood = {"task_type": "classification", "train": "a.jsonl", "test": "test.txt", "text": "review"}
    return write_tasks(tmp_path, mood=mood)


def test_each_file_is_described_as_the_model_will_get_it(tasks, tmp_path):
    TOKENIZER.save_pretrained(tmp_path / "vocab")
    report = inspect(InspectOptions(data=str(tasks), vocab=str(tmp_path / "vocab"), max_seqlen=8, examples=1))
    train, test = json.loads(json.dumps(report))["tasks"]["mood"]["files"]
    assert (train["layout"], train["columns"]) == ("JSON lines", {"text": "'review'", "label": "'label'"})
    assert (train["count"], train["labels"]) == (3, {"pos": 2, "neg": 1})
    assert train["lengths"] == {"unit": "tokens", "median": 5, "p95": 8, "longest": 8, "over_max_seqlen": 1}
    assert (test["layout"], test["count"], test["labels"]) == ("a text on each line", 1, {})
    assert "line 1: [CLS] w1 red ##s [SEP]  ->  pos" in format_report(report, False)


def test_the_command_needs_no_paddle_and_prints_text_as_text(tasks):
    script = "import sys; sys.modules['paddle'] = None; from ernie_pt.cli.main import main; main()"
    shown = run_python("-c", script, "inspect", tasks).stdout
    assert "2   66.7%  pos" in shown and r"line 3: \x1b[2J  ->  pos" in shown


def test_a_fault_is_refused_as_in_training(tasks, tmp_path):
    write_rows(tmp_path / "a.jsonl", [*ROWS, {"review": "w1", "label": ""}])
    with pytest.raises(InputError, match="line 4: the label is empty"):
        inspect(InspectOptions(data=str(tasks)))


def test_parquet_arrow_workbooks_and_python_rows_give_the_same_examples(tmp_path):
    rows, book = ROWS[:2], openpyxl.Workbook()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    pyarrow.feather.write_feather(pyarrow.Table.from_pylist(rows), tmp_path / "a.arrow")
    for row in [rows[0].keys(), *map(dict.values, rows)]:
        book.active.append(list(row))
    book.save(tmp_path / "a.xlsx")
    dev = {kind: tmp_path / f"a.{kind}" for kind in ("parquet", "arrow", "xlsx")}
    task = {"task_type": "classification", "train": iter(rows), "dev": dev, "text": "review"}
    files = inspect(InspectOptions(data={"mood": task}))["tasks"]["mood"]["files"]
    assert [file["layout"].split(",")[0] for file in files] == ["Python objects", "Parquet", "Arrow", "Excel"]
    for file in files:
        assert [(*each["texts"], each["label"]) for each in file["examples"]] == [
            tuple(r.values()) for r in rows
        ]

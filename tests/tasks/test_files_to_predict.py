"""Files without labels: each row keeps its place, and a header is told from a text."""

from pathlib import Path

import pytest

from ernie_pt import InputError
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import Source

CASES = Path(__file__).parent / "cases"
PAIR = {"text": ("a", "b")}


def rows(path, content=None, whole_lines=False, **task):
    if content is not None:
        path.write_text(content)
    usual = {"task_type": "classification", "text": ("text",), "label": "label", "labels": ("neg", "pos")}
    reading = Reading(Source(path), Task(name="t", **usual | task), False, whole_lines=whole_lines)
    return [(example.id, *example.texts) for example in reading.checked()]


def test_a_blank_line_keeps_its_place(tmp_path):
    expected = [(0, "good film"), (1, ""), (2, "bad film"), (3, "ok film")]
    assert rows(CASES / "blank-line.txt") == expected
    assert rows(tmp_path / "a.csv", 'text\ngood film\n""\nbad film\nok film\n\n') == expected
    assert rows(tmp_path / "a.txt", "\ngood\n\n\n") == [(0, ""), (1, "good")]


def test_a_text_is_not_taken_for_a_header(tmp_path):
    lines = (CASES / "first-line-is-text.txt").read_text().splitlines()
    assert rows(CASES / "first-line-is-text.txt") == list(enumerate(lines))
    assert rows(tmp_path / "a.txt", "id, text\n7, good film\n") == [("7", "good film")]
    with_commas = rows(
        tmp_path / "a.txt", "很好,下次还想再看一遍\n太差,不会再来了\n", columns=("label", "text")
    )
    assert with_commas == [(0, "很好,下次还想再看一遍"), (1, "太差,不会再来了")]


def test_a_header_is_not_taken_for_a_text(tmp_path):
    with pytest.raises(InputError, match=r"no column 'text', only 'id', 'review'.*--text.*--lines"):
        rows(CASES / "piped-table.txt")
    assert rows(CASES / "piped-table.txt", text=("review",)) == [("1", "good film"), ("2", "bad film")]
    assert rows(CASES / "piped-table.txt", whole_lines=True)[0] == (0, "id,review")
    for header in ("review", "Review Text", "评论"):
        with pytest.raises(InputError, match=f"no column 'text', only '{header}'"):
            rows(tmp_path / "a.csv", f"{header}\ngood film\n")


@pytest.mark.parametrize(
    "name, content, task, expected",
    [
        ("a.txt", "good, fine\nbad\n", {"columns": ("label", "text")}, [(0, "good, fine"), (1, "bad")]),
        ("a.tsv", "good, fine\nbad film\n", {}, [(0, "good, fine"), (1, "bad film")]),
        ("a.csv", '"good, fine"\nbad film\n', {}, [(0, "good, fine"), (1, "bad film")]),
        ("a.tsv", "x\tgood film\n", {"columns": ("id", "label", "text")}, [("x", "good film")]),
        ("a.tsv", "x\tneg\tgood film\n", {"columns": ("id", "label", "text")}, [("x", "good film")]),
        ("a.tsv", "7\tgood film\n9\tbad film\n", {}, [("7", "good film"), ("9", "bad film")]),
        ("a.txt", "it is\tit was\n", PAIR, [(0, "it is", "it was")]),
        ("a.tsv", "x\tgood film\n", {"data_format": "premiseonly"}, [("x", "good film")]),
    ],
)  # fmt: skip
def test_a_file_with_no_header_and_no_labels(tmp_path, name, content, task, expected):
    assert rows(tmp_path / name, content, **task) == expected


@pytest.mark.parametrize("content, task", [("x\tgood film\n", {}), ("1\tgood film\n2\tbad film\n", PAIR)])
def test_columns_that_the_width_does_not_settle_are_asked_for(tmp_path, content, task):
    with pytest.raises(InputError, match="list them all with --columns"):
        rows(tmp_path / "a.tsv", content, **task)


def test_a_querys_candidates_are_gathered_from_anywhere_in_the_file(tmp_path):
    table = "query\tcandidate\nq1\ta\nq2\tb\nq1\tc\nq3\td\nq3\te\n"
    found = rows(tmp_path / "a.tsv", table, task_type="ranking", text=("query", "candidate"))
    assert found == [(0, "q1", "a", "c"), (1, "q2", "b"), (2, "q3", "d", "e")]

"""The texts that `encode` gets: one for each line or row of the input, or else a message."""

import io
import json
import logging
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ernie_pt.errors import InputError
from ernie_pt.text.texts import read_texts

CASES = Path(__file__).with_name("cases")
TEXTS = ["good, fine", "", "猫 sits"]


def texts(path, content=None, kind="auto", key="text"):
    if content is not None:
        path.write_text(content)
    return list(read_texts(str(path), kind, key, None))


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.tsv", "label\ttext_a\n0\tgood, fine\n1\t\n0\t猫 sits\n"),
        ("a.txt", "Text\tlabel\ngood, fine\t0\n\t1\n猫 sits\t0\n"),
        ("a.csv", 'Reviews\n\nid,text\n1,"good, fine"\n2,\n\n3,猫 sits\n'),
        ("a.csv", 'text\n"good, fine"\n""\n猫 sits\n'),
        ("a.json", json.dumps(TEXTS)),
        ("a", json.dumps([{"text": text or None} for text in TEXTS], indent=1)),
        ("a.json.clean.txt", "\n".join(TEXTS)),
    ],
)
def test_each_row_is_one_text(tmp_path, name, content):
    assert texts(tmp_path / name, content) == TEXTS


def test_binary_tables_are_read_and_the_log_says_how(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ernie_pt"), "propagate", True)
    caplog.set_level(logging.INFO, "ernie_pt")
    pq.write_table(pa.table({"id": [1, 2, 3], "sentence": TEXTS}), tmp_path / "a")
    book = openpyxl.Workbook()
    for row in [("id", "sentence"), *enumerate(TEXTS)]:
        book.active.append(row)
    book.save(tmp_path / "b")
    for path in (tmp_path / "a", tmp_path / "b"):
        assert texts(path) == TEXTS
        with pytest.raises(InputError, match=r"no column 'body', only 'id', 'sentence'.*--text_key"):
            texts(path, key="body")
    assert "Parquet, column 'sentence'. The first text is 'good, fine'" in caplog.text
    assert "read 3 texts" in caplog.text


def test_lines_stay_whole_and_keep_their_places():
    for name in ("blank-line.txt", "first-line-is-text.txt"):
        assert texts(CASES / name) == (CASES / name).read_text().splitlines()


def test_a_piped_table_is_a_table(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((CASES / "piped-table.txt").read_bytes())))
    assert texts("-") == ["good film", "bad film"]


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.tsv", "text_a\ttext_b\na\tb\n"),
        ("a.csv", "comment,kind\nnice,review\nslow,review\n"),
        ("a.txt", "good film\t1\nbad film\t0\n"),
        ("a.txt", "id,remark\n1,good film\n"),
    ],
)
def test_a_table_without_a_clear_text_column_is_refused(tmp_path, name, content):
    with pytest.raises(InputError, match=r"no column 'text'.*--text_key.*--format lines"):
        texts(tmp_path / name, content)
    assert texts(tmp_path / name, kind="lines") == content.splitlines()

"""Each format gives back what another library wrote in it, and other kinds of file are named."""

import csv
import datetime
import gzip
import io
import json
import os
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ernie_pt.errors import InputError
from ernie_pt.text import lines
from ernie_pt.text.formats import columnar, json_records, json_stream, workbooks
from ernie_pt.text.lines import read_lines
from ernie_pt.text.records import has_binary_records, read_records, records_from
from ernie_pt.text.source import Columns, Source
from ernie_pt.text.values import as_list

CASES = Path(__file__).with_name("cases")
COLUMNS = Columns(["text", "label"])
TEXTS = [' lead, and "quotes" ', "two  \n\n lines\t好 ", 'C:\\"', '" \nx', "plain", 'a \\"b\\" c']
ROWS = [{"label": str(n), "text": text} for n, text in enumerate(TEXTS * 300)]


def write_table(path, rows, delimiter):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def write_arrow(path, table, new=pa.ipc.new_stream):
    with new(str(path), table.schema) as writer:
        writer.write_table(table, 700)


def write_workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


WRITERS = {
    "Parquet": lambda path, rows: pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=1100),
    "Arrow": lambda path, rows: write_arrow(path, pa.Table.from_pylist(rows)),
    "Arrow file": lambda path, rows: write_arrow(path, pa.Table.from_pylist(rows), pa.ipc.new_file),
    "Excel": lambda path, rows: write_workbook(path, a=[list(rows[0]), *(list(r.values()) for r in rows)]),
    "a JSON list": lambda path, rows: path.write_text(json.dumps(rows, indent=1)),
    "JSON lines": lambda path, rows: path.write_text("\n".join(map(json.dumps, rows))),
    "CSV": lambda path, rows: write_table(path, rows, ","),
    "TSV": lambda path, rows: write_table(path, rows, "\t"),
}


def values(path, columns=COLUMNS, **how):
    return [record.values for record in read_records(Source(path, **how), columns)]


def written(tmp_path, content, name="file"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("layout", WRITERS)
def test_every_format_gives_the_cells_unchanged_from_a_file_a_gzip_and_a_pipe(tmp_path, monkeypatch, layout):
    path, columns, counts = tmp_path / "rows", Columns(["text"], verbatim=True), []
    WRITERS[layout](path, ROWS)
    source = Source(path, on_bytes=counts.append)
    records = read_records(source, columns)
    assert records.layout.startswith(layout.removesuffix(" file"))
    assert has_binary_records(source) == (layout.split()[0] in ("Parquet", "Arrow", "Excel"))
    assert [record.values for record in records] == ROWS
    assert sum(counts) == path.stat().st_size
    assert values(written(tmp_path, gzip.compress(path.read_bytes())), columns) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert values("-", columns, once=True) == ROWS


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text(' \n\t,"\\a好', max_size=8).map("x{}".format), min_size=1, max_size=5), st.booleans())
def test_any_text_survives_a_csv_file(tmp_path_factory, texts, alone):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    rows = [{"text": text[::-1]} if alone else {"label": text, "text": text[::-1]} for text in texts]
    write_table(path, rows, ",")
    assert values(path, Columns(["text"], verbatim=True)) == rows


def test_the_last_pass_over_a_pipe_takes_it_as_it_comes(monkeypatch):
    pipe = io.BytesIO(b'{"text": "a b c", "label": 0}\n' * 100_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    source = Source("-", once=True)
    records = read_records(source, COLUMNS)
    assert next(records)["text"] == "a b c" and pipe.tell() < 1_000_000
    assert sum(1 for _ in records) == 99_999
    with pytest.raises(RuntimeError, match="after its last pass"):
        list(source.numbered_lines())


@pytest.mark.parametrize("layout", ["Parquet", "Arrow"])
def test_only_the_asked_columns_are_loaded(tmp_path, layout):
    WRITERS[layout](tmp_path / "a", [{"Text": "a", "url": "u", "id": 3}])
    assert values(tmp_path / "a", Columns(["text"], optional=["id", "spans"])) == [{"text": "a", "id": 3}]
    with pytest.raises(InputError, match="row 1: there is no 'body', only 'text', 'url', 'id'"):
        next(read_records(Source(tmp_path / "a"), Columns(["body"], optional=[])))["body"]


@pytest.mark.parametrize("write", [write_arrow, lambda path, table: pq.write_table(table, path)])
def test_classes_that_datasets_stored_as_numbers_get_their_names(tmp_path, write):
    features = {
        "text": {"dtype": "string", "_type": "Value"},
        "label": {"names": ["neg", "pos"], "_type": "ClassLabel"},
        "tags": {"feature": {"names": ["O", "B-X"], "_type": "ClassLabel"}, "_type": "Sequence"},
    }
    note = {"huggingface": json.dumps({"info": {"features": features}})}
    write(
        tmp_path / "a", pa.table({"text": ["a", "b"], "label": [1, -1], "tags": [[1, 0], []]}, metadata=note)
    )
    assert [(row["label"], row["tags"]) for row in values(tmp_path / "a")] == [
        ("pos", ["B-X", "O"]),
        (None, []),
    ]
    stored = read_records(Source(tmp_path / "a"), Columns(["text"], verbatim=True))
    assert stored.class_names == {"label": ["neg", "pos"], "tags": ["O", "B-X"]}
    assert [record["label"] for record in stored] == [1, -1]


def test_bytes_categories_and_times_become_text(tmp_path):
    table = {"text": ["好".encode()], "label": pa.array(["x"]).dictionary_encode()}
    pq.write_table(pa.table(table | {"at": pa.array([1], pa.timestamp("ns"))}), tmp_path / "a")
    assert values(tmp_path / "a") == [{"text": "好", "label": "x", "at": "1970-01-01 00:00:00.000000001"}]


@pytest.mark.parametrize("layout", ["Parquet", "Arrow", "Arrow file", "Excel"])
def test_a_binary_file_that_is_cut_short_or_lacks_its_library_is_refused(tmp_path, monkeypatch, layout):
    WRITERS[layout](path := tmp_path / "a.xlsx", ROWS)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(InputError, match="damaged or cut short"):
        values(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"\[xlsx\] extra" if layout == "Excel" else r"\[arrow\] extra"):
        values(path)


def test_a_workbook_is_read_as_people_lay_it_out(tmp_path, monkeypatch):
    rows = [["Reviews"], [], [None, "Text ", "Label"], [None, " a_x000D_b", 1], [], [None, 2.5, True]]
    rows += [[None, datetime.datetime(2024, 2, 1)]]
    write_workbook(path := tmp_path / "a.xlsx", notes=[["by Ann"]], data=rows)
    found = [(r.place[-5:], r["text"], r["label"]) for r in read_records(Source(path), COLUMNS)]
    assert found == [("row 4", "a\rb", "1"), ("row 6", "2.5", "TRUE"), ("row 7", "2024-02-01", "")]
    with pytest.raises(InputError, match="no column 'body', only 'by Ann'"):
        values(path, Columns(["body"]))
    write_workbook(path, train=rows, dev=rows)
    with pytest.raises(InputError, match="the sheets 'train', 'dev'"):
        values(path)
    write_workbook(path, only=[["a", 0]])
    assert values(path, Columns(["text"], ["text", "label"])) == [{"text": "a", "label": "0"}]
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="over 1,000 bytes"):
        values(path)


def test_json_is_told_by_its_last_suffix_or_its_start(tmp_path):
    assert read_records(Source(CASES / "dump.json.clean.txt"), Columns(["text"])) is None
    found = values(CASES / "json-list.txt")
    assert found == json.loads((CASES / "json-list.txt").read_text()) and len(found) == 3
    assert values(written(tmp_path, '["a", "b"]', "a.json")) == [{"text": "a"}, {"text": "b"}]
    assert values(written(tmp_path, '{\n "text": "a"\n}\n{\n "text": "b"\n}')) == [
        {"text": "a"},
        {"text": "b"},
    ]
    assert values(written(tmp_path, '{"data": [\n{"text": "a"}\n]}')) == [{"text": "a"}]
    assert read_records(Source(written(tmp_path, "[1] A note.\n")), COLUMNS) is None


@pytest.mark.parametrize("piece", [1, 2, 7, 50])
def test_a_json_document_reads_the_same_wherever_its_pieces_end(tmp_path, monkeypatch, piece):
    monkeypatch.setattr(lines, "_BLOCK_CHARACTERS", piece)
    rows = [
        {"text": '😀 "a"', "label": -1.5e-7, "x": [True, None, float("-inf")]},
        {"text": "", "label": 123456},
    ]
    for document in (rows, {"version": 12345.678, "data": rows, "n": 1234567}):
        assert values(written(tmp_path, json.dumps(document, indent=1), "a.json")) == rows
    for broken in (
        '[\n {"text": "a"},\n {"text": "b" "c"}]',
        '[{"a": 1}\n\n  {"a": 2}]',
        '[{"a": 1}, {"a": "b',
    ):
        with pytest.raises(json.JSONDecodeError) as oracle:
            json.loads(broken)
        with pytest.raises(
            InputError, match=rf"line {oracle.value.lineno}: .* column {oracle.value.colno}\)"
        ):
            values(written(tmp_path, broken, "a.json"))


def test_a_compressed_squad_file_of_one_long_line_streams(tmp_path):
    article = {"paragraphs": [{"context": "word " * 2000, "qas": [{"id": "q", "question": "who"}]}]}
    content = json.dumps({"version": "1.1", "data": [article] * 1750}).encode()
    assert len(content) > lines.MAX_LINE_CHARACTERS
    records = read_records(Source(written(tmp_path, gzip.compress(content, 1), "a.json.gz")), COLUMNS)
    tracemalloc.start()
    try:
        assert sum(record["question"] == "who" for record in records) == 1750
        assert tracemalloc.get_traced_memory()[1] < len(content) / 5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start, filler", [(b'[{"text": "', b"a"), (b"", b"\n"), (b'{"a": [', b"0,\n")])
def test_limits_are_counted_after_decompression(tmp_path, monkeypatch, start, filler):
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARACTERS", 100_000)
    path = written(tmp_path, gzip.compress(start + filler * 400_000), "a.json.gz")
    with pytest.raises(InputError, match="over 100,000 characters"):
        values(path)
    with pytest.raises(InputError, match="over 300,000 bytes"):
        list(read_lines(path, max_bytes=300_000))


def test_a_json_document_has_a_limit_unless_it_is_read_once(tmp_path, monkeypatch):
    content = json.dumps(ROWS).encode()
    path = written(tmp_path, gzip.compress(content), "a.json.gz")
    monkeypatch.setattr(json_records, "MAX_DOCUMENT_BYTES", len(content))
    assert values(path) == ROWS
    monkeypatch.setattr(json_records, "MAX_DOCUMENT_BYTES", len(content) - 1)
    with pytest.raises(InputError, match=f"over {len(content) - 1:,} bytes of JSON"):
        values(path)
    assert values(path, once=True) == ROWS


def test_a_parquet_row_has_a_limit_that_counts_only_the_loaded_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "MAX_VALUE_CHARACTERS", 100_000)
    pq.write_table(pa.table({"text": ["a"], "page": ["a" * 200_000]}), tmp_path / "a", compression="zstd")
    assert values(tmp_path / "a", Columns(["text"], optional=[])) == [{"text": "a"}]
    with pytest.raises(InputError, match="over 100,000 bytes each"):
        values(tmp_path / "a")


def test_of_keys_that_differ_only_in_case_the_exact_one_wins(tmp_path):
    table = written(tmp_path, "text,label,Label\na,pos,batch1\nb,neg,batch2\n")
    for path in (CASES / "two-label-keys.jsonl", table):
        for name, expected in (("label", ["pos", "neg"]), ("Label", ["batch1", "batch2"])):
            assert [record[name] for record in read_records(Source(path), Columns([name]))] == expected
        with pytest.raises(InputError, match=r"line 1: .*'LABEL'"):
            next(read_records(Source(path), Columns(["LABEL"])))["LABEL"]
    (record,) = read_records(Source(written(tmp_path, '{"a": 1, "a": 1, "b": 1, "b": 2}')), COLUMNS)
    assert record["a"] == 1
    with pytest.raises(InputError, match="'b' could be any of 'b', 'b'"):
        record["b"]


def test_quotes_may_be_escaped_with_a_backslash(tmp_path):
    expected = [('he said "hi" to me', "pos"), ("bad film", "neg"), ("good one", "pos")]
    content = (CASES / "r-quoting.tsv").read_text()
    for text in (content, content.replace("\t", ","), content.partition("\n")[2]):
        rows = values(written(tmp_path, text), Columns(["text", "label"], ["text", "label"]))
        assert [tuple(row.values()) for row in rows] == expected
    rows = values(written(tmp_path, '"text"\t"label"\n"5\\""\t"a"\n"b"\t"c"\n'))
    assert [row["text"] for row in rows] == ['5"', "b"]


@pytest.mark.parametrize(
    "content",
    [
        b'text,label\na,0\n"b"c,1\nd\ne,\xff\nf,2\n',
        b'{"text": "a"}\n{"text"\n[]\n"\xff"\n{"text": "f"}\n',
        b'{"text": "a"}\njunk\n[]\n"\xff"\n{"text": "f"}\n',
    ],
)
def test_bad_rows_can_be_skipped_and_each_is_reported_once(tmp_path, content):
    errors = []
    assert [row["text"] for row in values(written(tmp_path, content), on_bad_line=errors.append)] == [
        "a",
        "f",
    ]
    assert len(errors) == len(set(map(str, errors))) == 3


def test_lists_as_numpy_prints_them():
    first, _ = values(CASES / "numpy-lists.csv", Columns(["tokens"]))
    assert as_list(first["tokens"], "") == ["Ann", "Lee", "left"]
    for items in (["it's", 'a "b"', "\\", ",", "好 x"] * 20, [3, -10, 0] * 30, [0.5, 1.0], ["one"]):
        assert as_list(str(np.array(items)), "") == items == as_list(str(items), "")
    assert as_list("[see note 3]", "") is None
    with pytest.raises(InputError, match="left out the middle"):
        as_list(str(np.arange(2000)), "")


def test_python_objects_are_records():
    rows = iter(["a", {"Text": "b", "label": np.int64(1), "tags": np.array(["x"]), "spans": ((0, 1),)}])
    found = [record.values for record in records_from(rows, COLUMNS)]
    assert json.dumps(found) == '[{"text": "a"}, {"text": "b", "label": 1, "tags": ["x"], "spans": [[0, 1]]}]'
    for wrong in ("text", {"text": ["a"]}, ["a", 3]):
        with pytest.raises(InputError, match="expected a"):
            list(records_from(wrong, COLUMNS))


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "text")
    return file.getvalue()


@pytest.mark.parametrize(
    "content, what, is_text",
    [
        ((CASES / "page.html").read_bytes(), "an HTML page", True),
        ((CASES / "page.html").read_text().encode("utf-16"), "an HTML page", True),
        (b'\xef\xbb\xbf<?xml version="1.0"?>\n<!-- saved -->\n<HTML lang="zh">', "an HTML page", True),
        ((CASES / "lfs-pointer.txt").read_bytes(), "git lfs pull", True),
        (rb"{\rtf1\ansi Hello}", "an RTF document", True),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a picture", False),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "a picture", False),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16), "such as .xls", False),
        (b"7z\xbc\xaf\x27\x1c\0\4", "a 7z archive", False),
        (gzip.compress(b"%PDF-1.7\n", mtime=0), "a PDF file", False),
        (zipped(), "an Office file", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_refused_as_what_they_are(tmp_path, content, what, is_text):
    path = written(tmp_path, content, "a.txt")
    with pytest.raises(InputError, match=what):
        list(read_lines(path, on_bad_line=print))
    with pytest.raises(InputError, match=what):
        read_records(Source(path), COLUMNS)
    if is_text:
        assert list(read_lines(path, force_text=True))


@pytest.mark.parametrize(
    "text", ["BMW makes cars.", "ID3 is a tree.", "GIF89a is old.", "<b>Bold</b>", "PAR1"]
)
def test_prose_that_starts_like_a_magic_number_is_text(tmp_path, text):
    assert list(read_lines(written(tmp_path, text))) == [(1, text)]

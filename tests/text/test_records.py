import csv
import io
import json
import sys
import tracemalloc

import pytest

from ernie_pt.text import records
from ernie_pt.text.records import read_records
from ernie_pt.text.source import Columns, Record, Source

ROWS = [{"text": f'say "w{n}",\n好\tthen', "label": str(n % 2)} for n in range(4000)]
COLUMNS = Columns(["text", "label"])


def as_table(rows, delimiter):
    file = io.StringIO()
    writer = csv.DictWriter(file, ["text", "label"], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


WRITERS = {
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
    "csv": lambda rows: as_table(rows, ","),
    "tsv": lambda rows: as_table(rows, "\t"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_and_standard_input_give_the_rows_that_were_written(tmp_path, monkeypatch, kind):
    content = WRITERS[kind](ROWS).encode()
    (tmp_path / "rows").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for path in (tmp_path / "rows", "-"):
        assert [record.values for record in read_records(Source(path), COLUMNS)] == ROWS


@pytest.mark.parametrize("kind", WRITERS)
def test_records_are_read_without_holding_the_file(tmp_path, kind):
    (tmp_path / "rows").write_text(WRITERS[kind]([{"text": "word " * 2000, "label": "0"}] * 1500))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_records(Source(tmp_path / "rows"), COLUMNS)) == 1500
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "rows").stat().st_size / 3


def test_passes_over_standard_input_do_not_disturb_each_other(monkeypatch):
    lines = [f"line {n}" for n in range(1, 30_000)]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
    source, expected = Source("-"), list(enumerate(lines, 1))
    pairs = zip(source.numbered_lines(), source.numbered_lines(after=9000), strict=False)
    assert list(pairs) == list(zip(expected, expected[9000:], strict=False))


def test_a_file_of_no_known_format_is_left_to_the_caller(tmp_path):
    (tmp_path / "plain").write_text("Just a sentence.\n")
    assert read_records(Source(tmp_path / "plain"), COLUMNS) is None
    (tmp_path / "table").write_text("text\tlabel\na\t0\n")
    declining = Columns(["text"], accepts=lambda source, header: header.delimiter != "\t")
    assert read_records(Source(tmp_path / "table"), declining) is None


def test_a_new_format_is_one_reader_and_one_entry(tmp_path, monkeypatch):
    def read_if_bytes(source, columns):
        if source.suffix != ".bytes":
            return None
        return (Record(source.name, {"label": byte}) for byte in source.path.read_bytes())

    monkeypatch.setattr(records, "FORMATS", {"bytes": read_if_bytes} | records.FORMATS)
    (tmp_path / "a.bytes").write_bytes(b"\0\xff")
    assert [record["label"] for record in read_records(Source(tmp_path / "a.bytes"), COLUMNS)] == [0, 255]

"""Each layout of a corpus gives its documents, and a file of another kind is refused as what it is."""

import csv
import gzip
import hashlib
import json
import logging
import os
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ernie_pt import BuildOptions, InputError, PretrainOptions, VocabOptions, build_shards, train_vocab
from ernie_pt.cli.flags import parse_flags
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.prepare.corpus import Corpus, CorpusOptions
from propeller_data.shards.manifest import Manifest
from tests.support import run_cli
from tests.support.samples import build, made_up_documents, write_jsonl

CASES = Path(__file__).parent / "cases"
STORIES = [
    "The keeper climbed the stairs. He lit the lamp.",
    "Ships passed in the night, and nobody saw them.",
    "A third story is here. It is short.",
]
AWKWARD = [
    ' "Yes," he said. \n\tThen, a tab; and | a bar.  ',
    "NA",
    "007",
    "一行\n\n又一行，\\n 不是换行。",
    "text",
]
ROWS = [
    {"id": str(number), "title": f"Title {number}", "text": text}
    for number, text in enumerate(made_up_documents(40) + AWKWARD)
]


def read(*inputs, **options):
    return [each.text for each in Corpus(CorpusOptions(inputs=list(map(str, inputs)), **options))]


def write_table(path, rows, delimiter=",", encoding="utf-8"):
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([list(rows[0]), *(row.values() for row in rows)])


def write_arrow(path, rows, opener=pa.ipc.new_file):
    table = pa.Table.from_pylist(rows)
    with opener(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def write_datasets_folder(path, rows):
    path.mkdir(parents=True)
    write_arrow(path / "data-00000-of-00002.arrow", rows[:2], pa.ipc.new_stream)
    write_arrow(path / "data-00001-of-00002.arrow", rows[2:], pa.ipc.new_stream)
    write_arrow(path / "cache-1a2b.arrow", [{"text": "a mapped copy"}], pa.ipc.new_stream)
    for name in ("state.json", "dataset_info.json", "README.md"):
        (path / name).write_text('{\n  "_split": "train"\n}')


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for cells in [rows[0].keys(), *(row.values() for row in rows)]:
        book.active.append(list(cells))
    book.save(path)


WRITERS = {
    "in.parquet": lambda path, rows: pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=9),
    "in.arrow": write_arrow,
    "saved": write_datasets_folder,
    "in.csv": write_table,
    "in.tsv": lambda path, rows: write_table(path, rows, "\t"),
    "excel.txt": lambda path, rows: write_table(path, rows, ";", "utf-16"),
    "in.json": lambda path, rows: path.write_text(json.dumps(rows)),
    "in.xlsx": write_workbook,
}


def shards_in(folder):
    found = {file.name: file.read_bytes() for file in folder.glob("*.gz")}
    assert len(found) == 2
    return found


@pytest.fixture(scope="module")
def expected(tmp_path_factory, vocab):
    folder = tmp_path_factory.mktemp("expected")
    build(write_jsonl(folder / "in.jsonl", ROWS), vocab, folder, valid_ratio=0.3)
    return shards_in(folder)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_shards(tmp_path, vocab, expected, name):
    WRITERS[name](tmp_path / name, ROWS)
    assert read(tmp_path / name) == [row["text"] for row in ROWS]
    for key in ("title,text", ["Title", "text"]):
        assert read(tmp_path / name, text_key=key) == [f"{row['title']}\n{row['text']}" for row in ROWS]
    build(tmp_path / name, vocab, tmp_path / "out", valid_ratio=0.3)
    assert shards_in(tmp_path / "out") == expected
    with pytest.raises(InputError, match=r"'body', only 'id', 'title', 'text'.*--text_key"):
        read(tmp_path / name, text_key="body")


@pytest.mark.parametrize("make", [list, iter, lambda rows: (row["text"] for row in rows)])
@pytest.mark.parametrize("two_passes", [False, True])
def test_any_iterable_is_a_corpus(tmp_path, vocab, expected, make, two_passes):
    options = {"vocab": vocab, "out": tmp_path, "valid_ratio": 0.3, "drop_repeated_lines": two_passes}
    build_shards(BuildOptions(documents=make(ROWS), **options))
    assert shards_in(tmp_path) == expected


def test_a_vocabulary_from_an_iterator_which_is_then_used_up(tmp_path):
    documents = iter(STORIES)
    train_vocab(VocabOptions(documents=documents, out=tmp_path / "a", size=60))
    train_vocab(VocabOptions(inputs=[CASES / "news.csv"], out=tmp_path / "b", size=60))
    assert (tmp_path / "a" / "vocab.txt").read_text() == (tmp_path / "b" / "vocab.txt").read_text()
    with pytest.raises(InputError, match="can be read only once"):
        read(documents=documents)
    with pytest.raises(InputError, match="an iterable of strings or dicts"):
        read(documents=STORIES[0])
    with pytest.raises(InputError, match="documents="):
        read(*STORIES)


@pytest.mark.parametrize(
    ("name", "documents"),
    [
        ("news.csv", STORIES),
        ("json-list.txt", [f"中文句子。{story}" for story in STORIES]),
        ("dump.json.clean.txt", ["\n".join(STORIES)]),
        (
            "wiki_00",
            [
                "Harbour\nThe harbour freezes in winter. Boats wait until March.",
                "Orchard\nThe orchard has ten trees. They flower in May.",
                "Mill\nThe mill stands by a stream. It grinds rye.",
            ],
        ),
    ],
)
def test_a_layout_is_told_by_its_content(tmp_path, name, documents):
    (tmp_path / "data").write_bytes(gzip.compress((CASES / name).read_text().encode("utf-16")))
    assert read(CASES / name) == read(tmp_path / "data") == documents


def test_wiki_markup_and_redirects_go(tmp_path):
    (tmp_path / "wiki_01").write_text(
        '<doc id="1" url="u" title="R">\nR\n\n\n</doc>\n<doc id="2" url="u" title="AT&amp;T">\nAT&amp;T\n\n'
        '&lt;templatestyles src="a.css" /&gt;\n'
        'In &lt;a href="New%20York"&gt;York&lt;/a&gt;, 1 &lt; 2.\n</doc>\n'
    )
    assert read(tmp_path / "wiki_01") == ["AT&T\nIn York, 1 < 2."]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ((CASES / "page.html").read_bytes(), "an HTML page"),
        ((CASES / "lfs-pointer.txt").read_bytes(), "git lfs pull"),
        (rb"{\rtf1\ansi Some text.}", "an RTF document"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a picture"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(40), r"\.xls"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "a 7z archive"),
    ],
)
@pytest.mark.parametrize("skip", [False, True])
def test_a_file_of_another_kind_is_refused_as_that(tmp_path, content, kind, skip):
    (tmp_path / "in.txt").write_bytes(content)
    with pytest.raises(InputError, match=kind):
        read(tmp_path / "in.txt", skip_bad_lines=skip)


@pytest.mark.parametrize("name", ["page.html", "news.csv", "wiki_00"])
def test_format_text_forces_prose(name):
    assert "".join(read(CASES / name, format="text")).startswith((CASES / name).read_text()[:11])


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_a_table_without_a_header_needs_a_column_number(tmp_path, delimiter):
    with open(tmp_path / "in.txt", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(enumerate(STORIES))
    with pytest.raises(InputError, match=r"by its number.*--format lines"):
        read(tmp_path / "in.txt")
    assert read(tmp_path / "in.txt", text_key="2") == STORIES
    with pytest.raises(InputError, match="has 2 columns"):
        read(tmp_path / "in.txt", text_key="3")


def test_a_table_under_another_name_with_other_columns_is_not_prose(tmp_path):
    write_table(tmp_path / "export", [{"url": "https://a.example", "body": story} for story in STORIES])
    with pytest.raises(InputError, match="only 'url', 'body'"):
        read(tmp_path / "export")


@pytest.mark.parametrize(
    "text",
    [
        "床前明月光,疑是地上霜\n举头望明月,低头思故乡\n白日依山尽,黄河入海流",
        "Images, text, and sound\nare all here.",
        "Well, yes\nNo, sir\nOh, dear\nYes, 5",
        "\tAn indented line.\n\tAnother one.\n\tAnd a third.",
        "text\nis a word.",
        '[1] A note.\n["Quoted"] too.',
    ],
)
def test_prose_with_commas_or_tabs_is_prose(tmp_path, text):
    (tmp_path / "in.txt").write_text(text, encoding="utf-8")
    assert read(tmp_path / "in.txt") == [text.replace("\t", "")]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_list_of_strings(tmp_path, indent):
    (tmp_path / "in.txt").write_text(json.dumps(STORIES, indent=indent))
    assert read(tmp_path / "in.txt") == STORIES


@pytest.mark.parametrize("name", ["in.parquet", "in.csv", "in.json"])
def test_pairs_spans_and_empty_cells(tmp_path, name):
    def documents(rows, **options):
        WRITERS[name](tmp_path / name, rows)
        corpus = Corpus(CorpusOptions(inputs=[tmp_path / name], **options))
        return [(each.text, each.spans, each.pair_label) for each in corpus]

    assert documents([{"sentence1": "a b", "sentence2": "c", "label": 1}]) == [("a b\nc", (), 1)]
    rows = [{"text": "old jazz", "spans": [[0, 8]]}, {"text": "none", "spans": []}]
    assert documents(rows) == [("old jazz", ((0, 8),), None), ("none", (), None)]
    rows = [{"a": None, "b": "body"}, {"a": "title", "b": ""}, {"a": None, "b": None}]
    assert documents(rows, text_key="a,b") == [("body", (), None), ("title", (), None)]
    assert documents([{"a, b": "whole", "c": "d"}], text_key="a, b") == [("whole", (), None)]


def test_a_bad_row_is_placed_or_skipped(tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,read\n2,a stray, comma\n3,bought\n")
    with pytest.raises(InputError, match=r"in\.csv, line 3: .*--skip_bad_lines"):
        read(tmp_path / "in.csv")
    assert read(tmp_path / "in.csv", skip_bad_lines=True) == ["read", "bought"]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("bad", ["oops", '{"text": "cut', "[1]"])
def test_a_bad_json_line_is_skipped_wherever_it_is(tmp_path, place, bad):
    lines = [json.dumps({"text": story}) for story in STORIES]
    (tmp_path / "in.jsonl").write_text("\n".join([*lines[:place], bad, *lines[place:]]))
    assert read(tmp_path / "in.jsonl", skip_bad_lines=True) == STORIES


def test_a_file_of_only_bad_lines_is_counted(tmp_path, caplog):
    (tmp_path / "in.txt").write_text("灯塔在北京。\n渔民回家。\n", encoding="gb18030")
    assert read(CASES / "news.csv", tmp_path / "in.txt", skip_bad_lines=True) == STORIES
    assert "Skipped 2 bad lines" in caplog.text


def test_a_cut_parquet_file_is_never_skipped_into_prose(tmp_path):
    WRITERS["in.parquet"](tmp_path / "in.parquet", ROWS)
    os.truncate(tmp_path / "in.parquet", 3000)
    with pytest.raises(InputError, match="Parquet data is damaged"):
        read(tmp_path / "in.parquet", skip_bad_lines=True)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    WRITERS["in.parquet"](tmp_path / "in.parquet", ROWS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"\[arrow\]"):
        read(tmp_path / "in.parquet")


def test_reading_a_test_split_too_is_warned_of(tmp_path, caplog):
    for split in ("train", "test"):
        write_datasets_folder(tmp_path / split, ROWS[:4])
    assert len(read(tmp_path / "train")) == 4 and not caplog.text
    assert len(read(tmp_path)) == 8 and "every split" in caplog.text


def test_documents_that_are_cut_for_length_are_warned_of(tmp_path, caplog):
    (tmp_path / "in.txt").write_text(f"{STORIES[0]}\n" * 30_000)
    assert len(read(tmp_path / "in.txt", document_break="line")) == 30_000 and not caplog.text
    assert len(read(tmp_path / "in.txt")) == 6 and "give --document_break line" in caplog.text


def test_text_key_may_stand_before_the_inputs():
    options = parse_flags(
        BuildOptions, ["--text_key", "a,b", "x", "y", "--vocab", "v", "--out", "o"], None, None
    )
    assert (options.text_key, options.inputs) == ("a,b", ["x", "y"])


def test_build_says_what_it_read_from_a_pipe(tmp_path, vocab):
    table = 'id,title,body\n1,York,"The keeper read. Nobody bought."\n2,,\n3,Jazz,Today.\n'
    said = run_cli("build", "--text_key", "title,body", "-", "--vocab", vocab, "--out", tmp_path, input=table)
    assert "standard input: detected CSV (--format table); the text is 'title' and 'body'." in said.stderr
    assert "york || the keeper read . || nobody bought ." in said.stderr
    assert "Read 2 documents of 47 characters, and left out 1 with no text." in said.stderr


def test_pretrain_takes_reading_options_and_keeps_its_folders(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    source = write_jsonl(tmp_path / "in.jsonl", ROWS)
    plain, titles = (
        Path(
            shards_of_text(
                PretrainOptions(text=[source], save_dir=tmp_path / "run", vocab_size=200, **more), None
            )
        )
        for more in ({}, {"text_key": "title"})
    )
    # Stored runs find their shards by this name.
    stamp = ascii(([(str(source), source.stat().st_size, source.stat().st_mtime)], 200))
    assert plain.name == f"shards-{hashlib.sha256(stamp.encode()).hexdigest()[:8]}"
    counts = Manifest.load(titles).train[0].counts
    assert counts.sentences == counts.documents > 40
    assert "the text is 'title'" in caplog.text and "as the model gets it: title 0" in caplog.text
    with pytest.raises(InputError, match="--text_key is for --text"):
        PretrainOptions(data_dir=[plain], save_dir=tmp_path, text_key="title")

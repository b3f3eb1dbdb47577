"""Labelled files as people really save them."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_pt import InputError
from ernie_pt.tasks.readers import detect
from ernie_pt.tasks.readers.base import Format
from ernie_pt.text.formats import json_records
from ernie_pt.text.source import Record
from tests.support.finetuning import read

ROWS = [('"Red" is, I said', "yes"), ("北京; w1", "no"), ('an open " quote', "yes"), ('it ends so"', "no")]
TSV = "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)
YES_NO = {"labels": ("no", "yes")}
TAGS = {"task_type": "tagging", "text": ("tokens",), "label": "tags", "labels": ("B-PER", "I-PER", "O")}
SPAN = {"task_type": "span", "text": ("question", "context"), "label": "answers"}
RANK = {"task_type": "ranking", "text": ("query", "candidate")}


def written(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([("text", "label"), *rows])
    return file.getvalue()


def pairs(dataset):
    return [(*example.texts, example.label) for example in dataset.examples]


SPELLINGS = {
    "clean.tsv": TSV,
    "bom-crlf.tsv": "\ufeff" + TSV.replace("\n", "\r\n"),
    "unicode-text.txt": TSV.encode("utf-16"),
    "header.tsv": TSV.replace("text\tlabel", " TEXT \tLabel\u00a0"),
    "title.tsv": "Reviews, 2024\t\n\t\n" + TSV,
    "empty-rows.tsv": TSV.replace("no\n", "no\n\n\t\n"),
    "empty-columns.tsv": TSV.replace("\n", "\t\t\n"),
    "joined.tsv": TSV.replace("yes\n", "yes\ntext\tlabel\n", 1),
    "shouted.tsv": TSV.replace("\tno", "\tNO "),
    "excel.tsv": written(ROWS, delimiter="\t"),
    "all-quoted.tsv": written(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "comma.csv": written(ROWS),
    "semicolon.csv": "sep=;\n" + written(ROWS, delimiter=";"),
    "tabs.csv": TSV,
    "packed.tsv.gz": gzip.compress(TSV.encode()),
    "lines.jsonl": "\n\n".join(json.dumps({"Text": text, "label": label}) for text, label in ROWS),
    "list.json": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=1),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_gives_the_clean_files_rows(tmp_path, name):
    dataset = read(tmp_path / name, SPELLINGS[name], **YES_NO)
    assert pairs(dataset) == ROWS
    assert [example.id for example in dataset.examples] == [0, 1, 2, 3]


@given(
    texts=st.lists(st.text('ab",;\t\n', min_size=1, max_size=6).map("x{}y".format), min_size=1, max_size=4),
    delimiter=st.sampled_from("\t,;"),
)
def test_whatever_a_csv_writer_quotes_is_read_back(tmp_path_factory, texts, delimiter):
    rows = [(text, "yes") for text in ['say "x"', *texts]]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    assert pairs(read(path, written(rows, delimiter=delimiter, quoting=csv.QUOTE_ALL), **YES_NO)) == rows


def test_a_quote_that_opens_one_row_and_one_that_ends_another_do_not_join_them(tmp_path):
    dataset = read(tmp_path / "a.tsv", 'label\ttext\nyes\t"w1\nno\tw2\nyes\tw3"\n', **YES_NO)
    assert pairs(dataset) == [('"w1', "yes"), ("w2", "no"), ('w3"', "yes")]
    spreadsheet = read(tmp_path / "b.tsv", 'label\ttext\nyes\t"w1\nw2"\nno\tw3\n', **YES_NO)
    assert pairs(spreadsheet) == [("w1\nw2", "yes"), ("w3", "no")]


@pytest.mark.parametrize("row", ["yes", "yes\t"])
def test_a_row_without_its_text_is_named_with_both_counts(tmp_path, row):
    lines = ["label\ttext", "no\tw1", row, "no\tw3", "yes\tw4", "no\tw5"]
    with pytest.raises(InputError, match=r"rows\.tsv, line 3: expected 2 columns, but found 1"):
        read(tmp_path / "rows.tsv", "\n".join(lines), **YES_NO)
    lines[2] = 'yes\t"w2'
    dataset = read(tmp_path / "rows.tsv", "\ufeff" + "\r\n".join(lines), **YES_NO)
    assert [example.texts[0] for example in dataset.examples] == ["w1", '"w2', "w3", "w4", "w5"]


@pytest.mark.parametrize(
    "name, content, message",
    [
        (
            "a.tsv",
            "text\tlabel\nw1\tyes\nw2\tmaybe\n",
            r"line 3: the label 'maybe' is not one that t is trained",
        ),
        ("a.tsv", "text\tlabel\nw1\t\n", "line 2: the label is empty"),
        (
            "a.tsv",
            "sentence\tlabel\nw1\tyes\n",
            "line 1: there is no column 'text', only 'sentence', 'label'",
        ),
        ("a.tsv", "text\tlabel\ttext\nw1\tyes\tw2\n", "line 1: two columns are called 'text'"),
        ("a.tsv", "text\tlabel\n", "has no examples"),
        ("a.tsv", "", "is empty"),
        ("a.csv", "text,label\nw1, w2,yes\n", "line 2: expected 2 columns, but found 3"),
        ("a.csv", 'text,label\nw1,no\n"w1,yes\nw2,no\n', "line 3: a cell starts with a quote"),
        ("a.csv", "text,label\n北京,no\n".encode("gb18030"), "line 2: not valid UTF-8"),
        ("a.jsonl", '{"text": "w1", "label": "no"}\n{"text": "w1"}\n', "line 2: there is no 'label'"),
        ("a.jsonl", '{"text": "w1", "label": "no"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "w1", "label": ["no"]}', "line 1: the label .* is a list"),
        ("a.jsonl", '{"text": "w1", "label": {"no": 1}}', "line 1: expected a text or a single value"),
        ("a.jsonl", '{"text": "\\ud800", "label": "no"}', "line 1: .* not valid Unicode"),
        ("a.json", "[" * 100_000, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_is_refused_by_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name, content, **YES_NO)


def test_a_pair_that_lacks_a_text_is_named_and_kept(tmp_path, caplog):
    dataset = read(tmp_path / "a.csv", "a,b,label\nw1,w2,1\nTotal,,1\n", "regression", text=("a", "b"))
    assert len(dataset.examples) == 2 and "line 3: one of the texts is empty" in caplog.text


@pytest.mark.parametrize("name, header", [("a.txt", ""), ("a.csv", "text\n")])
def test_a_text_that_reads_like_a_header_is_kept(tmp_path, name, header):
    dataset = read(tmp_path / name, f"{header}w1\nText\nw2\n", labelled=False, **YES_NO)
    assert [example.texts for example in dataset.examples] == [["w1"], ["Text"], ["w2"]]


def test_a_table_saved_as_txt_is_not_taken_for_sentences(tmp_path):
    with pytest.raises(InputError, match="there is no column 'text'"):
        read(tmp_path / "a.txt", "id\treview\n1\tw1\n", labelled=False, **YES_NO)


def test_a_file_without_a_header_takes_the_tasks_columns(tmp_path):
    task = {**YES_NO, "columns": ("source", "label", "text")}
    assert pairs(read(tmp_path / "a.tsv", "x\tno\tw1, w2\nx\tyes\tw3\n", **task)) == [
        ("w1, w2", "no"),
        ("w3", "yes"),
    ]
    unlabelled = read(tmp_path / "test.tsv", "index\ttext\n7\tw1\n", labelled=False, **task)
    assert [(example.id, example.texts) for example in unlabelled.examples] == [("7", ["w1"])]


def test_a_decimal_comma_is_read_only_where_the_column_proves_it(tmp_path):
    dataset = read(tmp_path / "a.csv", "text;label\nw1;3,800\nw2;-0,5\nw3;2\n", "regression")
    assert [example.label for example in dataset.examples] == [3.8, -0.5, 2]
    for column, message in ("3,800\nw2;2", "thousands comma"), ("nan", "not a usable number"):
        with pytest.raises(InputError, match=f"line 2: .*{message}"):
            read(tmp_path / "a.csv", f"text;label\nw1;{column}\n", "regression")


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.conll", "Ann\tB-PER\nEve\tI-PER\n\t\n#\tO\nw1\tO\n"),
        ("a.txt", "-DOCSTART- -X- O\n\nAnn NNP B-PER\nEve NNP I-PER\n\n\n# SYM O\nw1 NN O"),
        ("a.tsv", "Tokens\tTags\n# sent_id = 1\nAnn\tB-PER\nEve\tI-PER\n\n# text = # w1\n#\tO\nw1\tO\n\n"),
        ("a.tsv", "tokens\ttags\nAnn Eve\tB-PER I-PER\n#\x02w1\tO\x02O\n"),
        ("a.csv", "tokens,tags\n\"['Ann', 'Eve']\",\"['B-PER', 'I-PER']\"\n# w1,O O\n"),
        ("a.jsonl", '{"tokens": ["Ann", "Eve"], "tags": [0, 1]}\n{"tokens": ["#", "w1"], "tags": [2, 2]}\n'),
    ],
)
def test_tagged_sentences_in_every_layout(tmp_path, name, content):
    expected = [("Ann", "Eve", ["B-PER", "I-PER"]), ("#", "w1", ["O", "O"])]
    assert pairs(read(tmp_path / name, content, numbered_labels=True, **TAGS)) == expected
    to_predict = read(tmp_path / name, content, labelled=False, **TAGS)
    assert [example.texts for example in to_predict.examples] == [["Ann", "Eve"], ["#", "w1"]]


def test_a_word_without_a_tag_is_named(tmp_path):
    with pytest.raises(InputError, match="line 2: expected 2 columns, from the word to its tag, but found 1"):
        read(tmp_path / "a.conll", "Ann B-PER\nEve\nw1 O\n", **TAGS)
    with pytest.raises(InputError, match="line 1: expected a tag for each of 2 words, but found 1"):
        read(tmp_path / "a.jsonl", '{"tokens": ["Ann", "Eve"], "tags": ["O"]}', **TAGS)


def test_plain_sentences_are_cut_into_words_for_a_tagger(tmp_path):
    dataset = read(tmp_path / "a.txt", "Ann's in 北京.\n\nw1 w2\n", labelled=False, **TAGS)
    assert [each.texts for each in dataset.examples] == [
        ["Ann", "'", "s", "in", "北", "京", "."],
        [],
        ["w1", "w2"],
    ]


def test_squad_nested_flat_and_longer_than_a_line(tmp_path, monkeypatch):
    questions = [
        {"id": "q1", "question": "who", "answers": [{"text": "Ann", "answer_start": 3}]},
        {"id": "q2", "question": "w1", "answers": [], "is_impossible": True},
    ]
    nested = {
        "version": "2",
        "data": [{"title": "t", "paragraphs": [{"context": "w1 Ann", "qas": questions}]}],
    }
    flat = [
        {
            "id": "q1",
            "question": "who",
            "context": "w1 Ann",
            "answers": {"text": ["Ann"], "answer_start": [3]},
        },
        {"id": "q2", "question": "w1", "context": "w1 Ann", "answers": {"text": [], "answer_start": []}},
    ]
    expected = [("who", "w1 Ann", [("Ann", 3)]), ("w1", "w1 Ann", [])]
    assert pairs(read(tmp_path / "a.json", json.dumps(nested, indent=2), **SPAN)) == expected
    assert pairs(read(tmp_path / "a.jsonl", "\n".join(map(json.dumps, flat)), **SPAN)) == expected
    for module in ("ernie_pt.text.lines", json_records.__name__):
        monkeypatch.setattr(f"{module}.MAX_LINE_CHARACTERS", 100)
    assert pairs(read(tmp_path / "b.json", json.dumps(nested), **SPAN)) == expected


def test_candidates_gather_under_their_query(tmp_path):
    table = "qid\tid\tquery\tcandidate\tlabel\na\ta1\twho\tw1\t0\nb\tb1\twho\tw2\t1\na\ta2\twho\tann\t2\n"
    first, second = read(tmp_path / "a.tsv", table, group="qid", **RANK).examples
    assert (first.id, first.texts, first.label, first.candidate_ids) == (
        "a",
        ["who", "w1", "ann"],
        [0, 2],
        ["a1", "a2"],
    )
    assert (second.id, second.texts) == ("b", ["who", "w2"])
    (by_text,) = read(tmp_path / "a.tsv", table, **RANK).examples
    assert by_text.label == [0, 1, 2]


def test_one_more_layout_is_one_entry_in_the_table(tmp_path, monkeypatch):
    def matches(file):
        return all(line.startswith("__label__") for _, line in file.source.filled_lines())

    def read_fasttext(file):
        records = []
        for number, line in file.source.filled_lines():
            label, text = line.removeprefix("__label__").split(" ", 1)
            records.append(Record(file.source.place(number), {"text": text, "label": label}))
        return file.examples_from(records)

    content = "".join(f"__label__{label} {text}\n" for text, label in ROWS)
    with pytest.raises(InputError, match="there is no column"):
        read(tmp_path / "a.txt", content, **YES_NO)
    monkeypatch.setitem(detect.FORMATS, "fasttext", Format(matches, read_fasttext))
    assert pairs(read(tmp_path / "a.txt", content, **YES_NO)) == ROWS

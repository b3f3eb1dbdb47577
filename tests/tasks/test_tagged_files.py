"""Tagged sentences in each layout and scheme, and the cut of plain text."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ernie_pt import InputError
from ernie_pt.tasks.readers.detect import read_examples
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.training.splits import read_training
from ernie_pt.tasks.types.entities import find_entities
from ernie_pt.tasks.types.table import TYPES
from ernie_pt.text.source import Source

CASES = Path(__file__).parent / "cases"
ANN = [("Ann/B-PER", "Lee/I-PER", "visited/O", "Paris/B-LOC"), ("She/O", "left/O")]


def train(path, content=None, **task):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    task = Task(**{"name": "t", "task_type": "tagging", "text": ("tokens",), "label": "tags", **task})
    return read_training(TaskEntry(task=task, train=[path]), None)[:2]


def tagged(path, content=None, **task):
    examples = train(path, content, **task)[1]
    return [tuple(map("/".join, zip(each.texts, each.label, strict=True))) for each in examples]


def entities(task, examples):
    return [
        [(kind, "".join(each.texts[a:b])) for kind, a, b in find_entities(each.label, task.labels)]
        for each in examples
    ]


def to_predict(path, task, content=None):
    if content is not None:
        path.write_text(content)
    return [each.texts for each in read_examples(Source(path), task, labelled=False)]


@pytest.mark.parametrize("name", ["headed.tsv", "numbered.conll", "sentence-column.csv"])
def test_the_words_are_found_wherever_they_stand(name):
    assert tagged(CASES / name) == ANN
    assert to_predict(CASES / name, train(CASES / name)[0]) == [
        ["Ann", "Lee", "visited", "Paris"],
        ["She", "left"],
    ]


@pytest.mark.parametrize("names", [{}, {"text": ("form",), "label": "upos"}])
def test_conllu_needs_no_columns(names):
    assert tagged(CASES / "words.conllu", **names) == [
        ("猫/NOUN", "睡觉/VERB", "。/PUNCT"),
        ("风/NOUN", "停/VERB", "。/PUNCT"),
    ]


def test_conllus_comments_ranges_and_empty_nodes_are_not_words(tmp_path):
    rows = [
        ("1-2", "don't", "_"),
        ("1", "do", "aux"),
        ("2", "n't", "neg"),
        ("2.1", "it", "_"),
        ("3", "#", "root"),
    ]
    lines = [f"{n}\t{word}\t_\tX\t_\t_\t0\t{role}\t_\t_\n" for n, word, role in rows]
    content = "# newdoc\n# newpar\n# text = don't #\n# checked\n" + "".join(lines)
    assert tagged(tmp_path / "a.txt", content, label="deprel") == [("do/aux", "n't/neg", "#/root")]
    with pytest.raises(InputError, match="there is no column 'pos', only 'id', 'form'"):
        train(tmp_path / "a.txt", label="pos")


@pytest.mark.parametrize(
    "content, task",
    [
        ("1\tAnn\tB-PER\t-\teve\n2\tLee\tI-PER\t-\teve\n3\tvisited\tO\t-\t-\n4\tParis\tB-LOC\t-\teve\n\n1\tShe\tO\t-\t-\n2\tleft\tO\t-\t-\n", {}),  # noqa: E501
        ("s1 Ann B-PER\ns1 Lee I-PER\ns1 visited O\ns1 Paris B-LOC\ns2 She O\ns2 left O\n", {}),
        ("1 Ann B-PER\n2 Lee I-PER\n3 visited O\n4 Paris B-LOC\n1 She O\n2 left O\n", {}),
        ("字\t标签\nAnn\tB-PER\nLee\tI-PER\nvisited\tO\nParis\tB-LOC\n\nShe\tO\nleft\tO\n", {}),
        ("B-PER Ann\nI-PER Lee\nO visited\nB-LOC Paris\n\nO She\nO left\n", {"columns": ("tags", "tokens")}),
        ("# global.columns = NE FORM\nB-PER\tAnn\nI-PER\tLee\nO\tvisited\nB-LOC\tParis\n\nO\tShe\nO\tleft\n", {"label": "ne"}),  # noqa: E501
        ("text_a\tlabel\nAnn\x02Lee\x02visited\x02Paris\tB-PER\x02I-PER\x02O\x02B-LOC\nShe\x02left\tO\x02O\n", {}),  # noqa: E501
    ],
    ids=["uner", "named", "numbered-anew", "other-header", "tag-first", "conllu-plus", "paddlenlp"],
)  # fmt: skip
def test_further_layouts(tmp_path, content, task):
    assert tagged(tmp_path / "a.txt", content, **task) == ANN


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.tsv", "1\tAnn\tB-PER\tO\n2\tLee\tI-PER\tO\n", "not certain which of .* is the tag.*`columns`"),
        ("a.tsv", "Ann\tB-PER\t0\nLee\tI-PER\t4\n", "not certain which of .* is the tag"),
        ("a.tsv", "A title\nAnn Lee\tB-PER I-PER\nShe left\tO O\n", "a sentence on each row.*`columns`"),
        ("a.tsv", "1\tB-PER\n2\tI-PER\n3\tO\n\n1\tO\n", "column 1 has row numbers"),
        (
            "a.csv",
            "tokens,tags\n" + "Ann,B-PER\nleft,O\n" * 101,
            "nothing marks where a sentence ends.*`group`",
        ),
    ],
    ids=["two-tags", "tag-not-last", "titled-rows", "no-words", "no-sentences"],
)
def test_a_layout_that_is_not_certain_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / name, content)


def test_rows_of_words_and_tags_without_a_header():
    task, examples = train(CASES / "sentence-rows.txt")
    numbers = ["2547", "595276", "37864", "3625450", "7386"]
    assert entities(task, examples) == [[("NO", each)] for each in numbers]
    assert to_predict(CASES / "sentence-rows.txt", task) == [each.texts for each in examples]


@pytest.mark.parametrize("row", ['"{}"\t"{}"\n', "{1}\t{0}\n", "7\t{}\t{}\t\n"])
def test_such_rows_quoted_swapped_or_numbered(tmp_path, row):
    content = row.format("Ann Lee visited Paris", "B-PER I-PER O B-LOC") + row.format("She left", "O O")
    assert tagged(tmp_path / "a.txt", content) == ANN


def test_a_table_without_sentences_and_a_misspelt_tag_are_warned_of(tmp_path, caplog):
    train(tmp_path / "a.csv", "sentence,tokens,tags\n,Ann,B-PER\n,Bob,B-per\n")
    assert "is read as one sentence" in caplog.text and "count as different labels" in caplog.text


def test_suffix_tags_mark_entities():
    task, examples = train(CASES / "suffix-tags.bio")
    assert entities(task, examples)[:2] == [[("NO", "2547")], [("NO", "595276")]]
    kind, halved = TYPES["tagging"], [{"tags": examples[0].label}, {"tags": ["O"] * len(examples[1].label)}]
    assert kind.metric_names(task)[0] == "f1"
    assert kind.measure(task, examples[:2], halved)["f1"] == pytest.approx(2 / 3)


def test_lists_as_numpy_prints_them():
    assert tagged(CASES / "numpy-lists.csv") == [("Ann/B-PER", "Lee/I-PER", "left/O"), ("She/O", "left/O")]


def test_a_space_is_a_character(tmp_path):
    task, examples = train(CASES / "space-character.bio")
    assert entities(task, examples) == [[("LOC", "东街 5号")]]
    assert to_predict(tmp_path / "a.txt", task, "西街 12号\n") == [list("西街 12号")]


OSLO = "😀 Boats leave Oslo."
STUDIO = {"start": 15, "end": 19, "text": "Oslo", "labels": ["LOC"]}  # a browser counts the emoji twice


def test_offsets_with_the_end_excluded_and_included():
    for names in ({}, {"text": ("text",), "label": "label"}):
        assert entities(*train(CASES / "offsets-doccano.jsonl", **names)) == [[("LOC", "Oslo")]]
        assert entities(*train(CASES / "offsets-cluener.jsonl", **names)) == [[("place", "青岛")]]


@pytest.mark.parametrize(
    "row, task",
    [
        (
            {"data": {"text": OSLO}, "annotations": [{"result": [{"value": STUDIO}, {"type": "relation"}]}]},
            {},
        ),
        ({"text": OSLO, "id": 1, "label": [STUDIO]}, {}),
        ({"text": OSLO, "entities": [{"start_offset": 13, "end_offset": 18, "label": "LOC"}]}, {}),
        ({"text": OSLO, "entities": [{"start_idx": 14, "end_idx": 17, "type": "LOC", "entity": "Oslo"}]}, {}),
        ({"text": OSLO, "label": [[14, 17, "LOC"]]}, {"end_included": True}),
        ({"tokens": OSLO[:-1].split(), "entities": [{"start": 3, "end": 4, "type": "LOC"}]}, {}),
    ],
)
def test_other_tools_offsets(tmp_path, row, task):
    assert entities(*train(tmp_path / "a.json", json.dumps([row]), **task)) == [[("LOC", "Oslo")]]


def test_other_keys_beside_tags_are_not_taken_for_offsets(tmp_path):
    row = {"tokens": ["Ann", "left"], "tags": ["B-PER", "O"], "annotations": [], "spans": [[0, 2, "ALL"]]}
    assert tagged(tmp_path / "a.jsonl", json.dumps(row)) == [("Ann/B-PER", "left/O")]


def test_overlapping_entities_are_counted_and_named(tmp_path, caplog):
    row = {"text": "到青岛大学", "label": [[1, 3, "LOC"], [1, 5, "ORG"], [1, 5, "ORG"]]}
    found = train(tmp_path / "a.jsonl", f"{json.dumps(row)}\n" * 2)
    assert entities(*found) == [[("ORG", "青岛大学")]] * 2
    assert "overlap" in caplog.text and "Cases: 2, such as '青岛 as LOC' (line 1)" in caplog.text


def test_offsets_that_look_wrong_are_named(tmp_path, caplog):
    train(tmp_path / "a.jsonl", json.dumps({"text": OSLO, "label": [[14, 17, "LOC"]]}))
    assert "`end_included: true`. Cases: 1, such as 'Oslo'" in caplog.text
    for entity, message in ([14, 40, "LOC"], "not within the text"), (STUDIO | {"start": 2}, "the text has"):
        with pytest.raises(InputError, match=f"line 1: .*{message}"):
            train(tmp_path / "a.jsonl", json.dumps({"text": OSLO, "label": [entity]}))


def test_a_task_that_nobody_annotated_is_left_out(tmp_path, caplog):
    done = {"data": {"text": OSLO}, "annotations": [{"result": [{"value": STUDIO}]}]}
    skipped = done | {"annotations": [{"result": [], "was_cancelled": True}]}
    assert len(train(tmp_path / "a.json", json.dumps([skipped, done]))[1]) == 1
    assert "item 1 has no annotation" in caplog.text


@pytest.mark.parametrize(
    "name, cut, words",
    [
        ("by-character.bio", "characters", list("李明北京中山道7058291")),
        ("numbered.conll", "words", [*"李明北京中山道", "7058291"]),
        ("words.conllu", "chinese_words", ["李明", "北京", "中山", "道", "7058291"]),
    ],
)
def test_plain_text_is_cut_as_the_training_text_was(tmp_path, name, cut, words):
    task, _ = train(CASES / name)
    assert task.cut == cut
    for file, content in (
        ("a.txt", "{}\n"),
        ("a.tsv", "{}\n"),
        ("a.csv", "tokens\n{}\n"),
        ("a.tsv", "7\t{}\n"),
    ):
        assert to_predict(tmp_path / file, task, content.format("李明北京中山道7058291")) == [words]


def test_a_cut_that_is_not_recorded_is_warned_of(tmp_path, caplog):
    task = replace(train(CASES / "by-character.bio")[0], cut="")
    assert to_predict(tmp_path / "a.txt", task, "Ann left\n") == [["Ann", "left"]] and not caplog.text
    assert to_predict(tmp_path / "a.txt", task, "道705\n") == [["道", "705"]]
    assert "give --cut characters. Cases: 1, such as '705'" in caplog.text


# A sentence is a list of phrases, each some words and the type of their entity or None.
ROLES = {"bio": "BIIB", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES", "ioe": "IIEE"}
SPELLINGS = ("{role}-{kind}", "{role}_{kind}", "{kind}-{role}", "{kind}_{role}")


def tags_of(phrases, roles, spelling):
    first, inner, last, single = roles
    return [
        spelling.format(role=role, kind=kind) if kind else "O"
        for words, kind in phrases
        for role in ([first, *inner * (len(words) - 2), last] if len(words) > 1 else [single])
    ]


def blocks(rows, line, header=""):
    texts = (
        "".join(
            line.format(n=n, word=word, tag=tag) for n, (word, tag) in enumerate(zip(*row, strict=True), 1)
        )
        for row in rows
    )
    return header + "\n".join(texts)


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def word_table(rows, name=lambda sentence, word: sentence):
    cells = [
        (word, name(f"s{number}", n), tag)
        for number, row in enumerate(rows)
        for n, (word, tag) in enumerate(zip(*row, strict=True))
    ]
    return [("tokens", "Sentence #", "tags"), *cells]


def parquet(rows):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist([dict(zip(rows[0], r, strict=True)) for r in rows[1:]]), sink
    )
    return sink.getvalue()


def workbook(rows):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(sink)
    return sink.getvalue()


def joined(rows, space=" "):
    return [(space.join(words), space.join(tags)) for words, tags in rows]


HEADER = ("tokens", "tags")
LAYOUTS = {
    "spaces.bio": lambda rows: blocks(rows, "{word} {tag}\n"),
    "conll2003.txt": lambda rows: blocks(rows, "{word} NN I-NP {tag}\n", "-DOCSTART- -X- -X- O\n\n"),
    "numbered.conll": lambda rows: blocks(rows, "{n}\t{word}\t{tag}\n"),
    "headed.tsv": lambda rows: blocks(rows, "{tag}\t{n}\t{word}\n", "Tags\tid\tTokens\n"),
    "a.conllu": lambda rows: blocks(rows, "{n}\t{word}\t_\t{tag}\t_\t_\t0\tdep\t_\t_\n", "# sent_id = 1\n"),
    "gaps.csv": lambda rows: table(
        [HEADER, *(c for row in rows for c in [*zip(*row, strict=True), ("", "")])]
    ),
    "named.csv": lambda rows: table(word_table(rows)),
    "named-once.csv": lambda rows: table(word_table(rows, lambda name, n: "" if n else name), delimiter=";"),
    "named.tsv": lambda rows: table(word_table(rows), delimiter="\t"),
    "named.parquet": lambda rows: parquet(word_table(rows)),
    "named.xlsx": lambda rows: workbook(word_table(rows)),
    "rows.txt": lambda rows: "".join(f"{words}\t{tags}\n" for words, tags in joined(rows)),
    "stx.tsv": lambda rows: "".join(f"{words}\t{tags}\n" for words, tags in [HEADER, *joined(rows, "\x02")]),
    "rows.csv": lambda rows: table([HEADER, *joined(rows)]),
    "rows.xlsx": lambda rows: workbook([HEADER, *joined(rows)]),
    "python-lists.csv": lambda rows: table([HEADER, *rows]),
    "numpy-lists.csv": lambda rows: table(
        [HEADER, *([f"[{' '.join(map(repr, c))}]" for c in r] for r in rows)]
    ),
    "lists.jsonl": lambda rows: "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in rows),
    "lists.parquet": lambda rows: parquet([HEADER, *rows]),
}
WORDS = st.sampled_from(["Ann", "left", "北", "京", "1", "2", "2024", "#", ",", '"', "O", "S", "it's", "_"])
PHRASES = st.tuples(
    st.lists(WORDS, min_size=1, max_size=3), st.sampled_from([None, "PER", "S", "work-of_art"])
)
ANCHOR = [(["Bob", "Lee"], "PER"), (["sang"], None)]  # so that a file has two labels, and some real words
SENTENCES = st.lists(st.lists(PHRASES, min_size=1, max_size=4), min_size=1, max_size=4).flatmap(
    lambda drawn: st.permutations([*drawn, ANCHOR])
)


def expected_entities(sentences):
    return [[(kind, "".join(words)) for words, kind in phrases if kind] for phrases in sentences]


@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=15)
@given(sentences=SENTENCES, scheme=st.sampled_from(list(ROLES)), spelling=st.sampled_from(SPELLINGS))
def test_random_sentences_come_back_from_every_layout_and_scheme(
    tmp_path_factory, name, sentences, scheme, spelling
):
    words = [[word for own, _ in phrases for word in own] for phrases in sentences]
    rows = list(zip(words, (tags_of(phrases, ROLES[scheme], spelling) for phrases in sentences), strict=True))
    path = tmp_path_factory.getbasetemp() / name
    task, examples = train(path, LAYOUTS[name](rows))
    assert [each.texts for each in examples] == words == to_predict(path, task)
    assert entities(task, examples) == expected_entities(sentences)


def cluener(text, spans):
    label = {}
    for start, end, kind in spans:
        label.setdefault(kind, {}).setdefault(text[start:end], []).append([start, end - 1])
    return {"text": text, "label": label}


def label_studio(text, spans):
    values = [{"start": a, "end": b, "text": text[a:b], "labels": [kind]} for a, b, kind in spans]
    return {"data": {"text": text}, "annotations": [{"result": [{"value": each} for each in values]}]}


@pytest.mark.parametrize("tool", [lambda text, spans: {"text": text, "label": spans}, cluener, label_studio])
@settings(max_examples=15)
@given(sentences=SENTENCES, space=st.sampled_from(["", " "]))
def test_random_entities_come_back_from_offsets(tmp_path_factory, tool, sentences, space):
    rows = []
    for phrases in sentences:
        text, spans = "", []
        for words, kind in phrases:
            spans += [[len(text), len(text + space.join(words)), kind]] if kind else []
            text += space.join(words) + space
        rows.append(tool(text, spans))
    found = train(tmp_path_factory.getbasetemp() / "offsets.json", json.dumps(rows))
    assert entities(*found) == expected_entities(sentences)

"""Files of queries, pairs and passages, and the scores of a search."""

import json
import logging

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from ernie_pt.errors import InputError
from ernie_pt.tasks.dataset import read_dataset
from ernie_pt.tasks.embedding.passages import Passages
from ernie_pt.tasks.embedding.retrieval import RETRIEVAL_METRICS
from ernie_pt.tasks.embedding.search import ready_to_score
from ernie_pt.tasks.given.rows import Rows
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.training.splits import read_training
from tests.support.finetuning import TOKENIZER, write_rows, write_tasks

PASSAGES = [{"id": f"p{number}", "text": f"w{number} red"} for number in range(20)]


def search(queries, passages=PASSAGES, **settings):
    task = Task(name="t", task_type="embedding", text=("query", "positive"), **settings)
    dataset = read_dataset(Rows.of(queries, "queries"), task, TOKENIZER, labelled=True)
    return ready_to_score(
        dataset, passages and Passages.read(Rows.of(passages, "file"), task, None), TOKENIZER
    )


def scores_of(dataset, vectors):
    return dataset.score(dataset.decode(list(np.asarray(vectors, np.float32)[:, None])))


def training(folder, content, name="train.jsonl", **settings):
    (folder / name).write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)))
    write_rows(folder / "passages.jsonl", PASSAGES)
    (entry,) = read_task_file(write_tasks(folder, t={"task_type": "embedding", "train": name, **settings}))
    return [(each.texts, each.label) for each in read_training(entry, None)[1]]


def test_scores_equal_scikit_learns_and_a_plain_sort():
    random = np.random.default_rng(0)
    relevant = [random.choice(20, random.integers(1, 6), replace=False) for _ in range(15)]
    queries = [
        {"text": f"who w{n}", "positive": [f"p{each}" for each in own]} for n, own in enumerate(relevant)
    ]
    vectors = random.normal(size=(35, 8))
    found = scores_of(search(queries, metrics=("ndcg@3", *RETRIEVAL_METRICS), widths=(4,)), vectors)

    def cosines(width):
        unit = vectors[:, :width] / np.linalg.norm(vectors[:, :width], axis=1, keepdims=True)
        return unit[:15] @ unit[15:].T

    truth = np.array([np.isin(np.arange(20), own) for own in relevant])
    hits = np.take_along_axis(truth, np.argsort(-cosines(8)), axis=1)
    for k, cutoff in ((1, "@1"), (3, "@3"), (10, "@10"), (20, "")):
        assert found[f"ndcg{cutoff}"] == pytest.approx(100 * ndcg_score(truth, cosines(8), k=k))
        assert found[f"recall@{k}"] == pytest.approx(100 * np.mean(hits[:, :k].sum(1) / truth.sum(1)))
        assert found[f"mrr{cutoff}"] == pytest.approx(
            100 * np.mean(hits[:, :k].any(1) / (1 + hits.argmax(1)))
        )
    assert found["ndcg@3_width4"] == pytest.approx(100 * ndcg_score(truth, cosines(4), k=3))


def test_a_collapsed_model_finds_nothing():
    dataset = search([{"query": "who", "positive": "p0"}])
    assert set(scores_of(dataset, np.ones((21, 4))).values()) == {0}


def test_repeated_queries_and_passages_are_one_and_a_query_never_finds_itself():
    passages = [
        {"_id": id_, "text": text} for id_, text in zip("abcd", ["red", "who", "red", "blue"], strict=True)
    ]
    dataset = search([{"query": "who", "positive": "c"}, {"query": "who", "positive": "blue"}], passages)
    (found,) = dataset.decode(list(np.array([[1, 0], [1, 1], [1, 0], [0, 1]], np.float32)[:, None]))
    assert (found["candidates"], found["ranks"]) == (["a", "d"], [1, 2])


def test_without_passages_a_file_searches_its_own_texts():
    rows = [{"query": "ann", "positive": "red", "negative": "pink"}, {"query": "bob", "positive": "red"}]
    assert search(rows, None).passage_ids == ["red", "pink"]


@pytest.mark.parametrize(
    ("positive", "passages", "message"),
    [
        ("P1", PASSAGES, "item 1: 'P1' is no id or text of a passage in file"),
        ("1", ["red", "blue"], "no column called id"),
        ("p1", None, "look like ids.*`passages`"),
        ("p1", [*PASSAGES, {"id": "p1", "text": "blue"}], "item 21: another passage has the id 'p1'"),
    ],
)
def test_a_positive_must_be_among_the_passages(positive, passages, message):
    with pytest.raises(InputError, match=message):
        search([{"query": "who", "positive": positive}], passages)


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.jsonl", [{"query": "q", "positive": "a b", "negatives": ["c", "d", ""]}], {}),
        ("a.jsonl", [{"query": "q", "pos": ["a b"], "neg": ["c", "d"]}], {"text": ["query", "pos"]}),
        ("a.tsv", "query\tpositive\tnegative_1\tnegative_2\tnegative_3\nq\ta b\tc\td\t\n", {}),
        ("a.csv", "Query,Positive,Hard Negatives\nq,a b,\"['c', 'd']\"\n", {}),
        ("a.csv", "query,positive,x,y,negative\nq,a b,c,d,e\n", {"negatives": ["x", "y"]}),
        ("a.tsv", "q\ta b\tc\td\n", {"columns": ["query", "positive", "neg1", "neg2"]}),
    ],
)
def test_the_usual_layouts_of_hard_negatives(tmp_path, name, content, settings):
    assert training(tmp_path, content, name, **settings) == [(["q", "a b", "c", "d"], (1, 2))]


def test_passages_may_be_a_table_without_a_header_or_lines(tmp_path):
    def read(name, content):
        (tmp_path / name).write_text(content)
        return Passages.read(tmp_path / name, Task(name="t", task_type="embedding"), None)

    assert read("collection.tsv", "7\tA red door.\n9\tRain.\n").texts == {"7": "A red door.", "9": "Rain."}
    assert list(read("lines.txt", "A red door.\nRain.\n").ids) == ["A red door.", "Rain."]
    with pytest.raises(InputError, match="A file of passages has the column `text`"):
        read("other.csv", "id,body\n7,A red door.\n")


def test_training_rows_may_name_passages(tmp_path):
    rows = [{"query": "q", "positive": ["p1", "p2"], "negative": "p3"}]
    assert training(tmp_path, rows, passages="passages.jsonl") == [
        (["q", "w1 red", "w2 red", "w3 red"], (2, 1))
    ]


def test_a_column_of_scores_that_is_not_read_is_warned_of(tmp_path, caplog):
    rows = [{"a": "x", "b": "y", "label": 0}, {"a": "x", "b": "z", "label": 1}]
    with caplog.at_level(logging.WARNING):
        assert [label for _, label in training(tmp_path, rows, text=["a", "b"], label="label")] == [0, 1]
        assert not caplog.text
        training(tmp_path, rows, text=["a", "b"])
    assert "every row is taken for a true pair" in caplog.text


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"positive": []}, {}, "line 1: 'positive' is empty"),
        ({"query": " "}, {}, "line 1: 'query' is empty"),
        ({"positive": [{"text": "a"}]}, {}, "expected a text"),
        ({"positive": "p1"}, {}, "look like ids"),
        ({"positive": "p77"}, {"passages": "passages.jsonl"}, "'p77' is no id"),
        ({"score": 1}, {"label": "score"}, "Every pair of t has the score"),
        ({}, {"negatives": "wrong"}, "no row has a text in 'wrong'"),
        ({}, {"widths": [8, 0]}, "widths has '0'"),
        ({}, {"pooling": "max"}, "pooling cannot be 'max'"),
        ({}, {"mine_margin": 0.1}, "needs mine_negatives"),
        ({}, {"mine_negatives": 1, "label": "score"}, "this task has pairs with a score"),
        ({}, {"train": [".", "train.jsonl"]}, "both shards and labelled files"),
        ({}, {"task_type": "ranking", "widths": 8}, "widths is only for task_type embedding"),
    ],
)
def test_refusals(tmp_path, row, settings, message):
    with pytest.raises(InputError, match=message):
        training(tmp_path, [{"query": "q", "positive": "a b"} | row], **settings)

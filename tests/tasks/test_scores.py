"""Our metrics against scikit-learn, SciPy and seqeval."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities
from sklearn import metrics as sklearn

from ernie_pt import InputError
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.metrics import answer_scores
from ernie_pt.tasks.output import glue_table, json_lines
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.entities import find_entities
from ernie_pt.tasks.types.table import TYPES

TAGS = ("O", *(f"{role}-{kind}" for role in "BIES" for kind in ("PER", "creative-work")))


def dataset(task_type, truth, metrics=None, labels=()):
    task = Task(name="t", task_type=task_type, labels=labels, metrics=metrics or TYPES[task_type].metrics)
    return Dataset(task, [Example(n, "", [], label) for n, label in enumerate(truth)], [], labelled=True)


def assert_percent(found, **expected):
    assert {name: found[name] / 100 for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_two_classes(seed):
    random, names = np.random.default_rng(seed), ("no", "yes")
    truth, chances = random.integers(2, size=50), random.integers(0, 11, 50) / 10
    guesses = (chances > 0.5 * seed).astype(int)
    predictions = [{"label": names[g], "scores": {"yes": c}} for g, c in zip(guesses, chances, strict=True)]
    assert_percent(
        dataset("classification", [names[each] for each in truth], labels=names).score(predictions),
        acc=sklearn.accuracy_score(truth, guesses),
        f1=sklearn.f1_score(truth, guesses),
        precision=sklearn.precision_score(truth, guesses, zero_division=0),
        recall=sklearn.recall_score(truth, guesses),
        mcc=sklearn.matthews_corrcoef(truth, guesses),
        auc=sklearn.roc_auc_score(truth, chances),
    )


def test_many_classes_of_which_one_never_occurs():
    random, names = np.random.default_rng(0), tuple("abcde")
    truth, guesses = random.choice(list("abc"), 60).tolist(), random.choice(list("abd"), 60).tolist()
    predictions = [{"label": guess, "scores": {"b": 0.5}} for guess in guesses]
    data = dataset("classification", truth, ("f1mac", "f1mic", "mcc", "cmat"), names)
    assert_percent(
        data.score(predictions),
        f1mac=sklearn.f1_score(truth, guesses, average="macro"),
        f1mic=sklearn.f1_score(truth, guesses, average="micro"),
        mcc=sklearn.matthews_corrcoef(truth, guesses),
    )
    confusion = TYPES["classification"].details(data.task, data.examples, predictions)["confusion"]
    assert confusion["counts"] == sklearn.confusion_matrix(truth, guesses, labels=names).tolist()
    with pytest.raises(InputError, match="auc needs two classes, but there are 5"):
        dataset("classification", truth, ("auc",), names).score(predictions)


def test_correlations_with_ties():
    truth, values = np.random.default_rng(0).integers(6, size=(2, 40)).astype(float)
    data = dataset("regression", truth)
    assert_percent(
        data.score([{"score": value} for value in values]),
        pearson=stats.pearsonr(truth, values)[0],
        spearman=stats.spearmanr(truth, values)[0],
    )
    assert math.isnan(data.score([{"score": 1.0}] * 40)["pearson"])


def test_ranking_by_query_and_by_candidate():
    data = dataset("ranking", [[0, 1, 0], [1, 0], [0, 0]])
    chances = [[0.5, 0.2, 0.3], [0.9, 0.1], [0.6, 0.4]]
    assert_percent(
        data.score([{"scores": each} for each in chances]),
        top1=1 / 2,
        mrr=(1 / 3 + 1) / 2,
        acc=sklearn.accuracy_score([0, 1, 0, 1, 0, 0, 0], [1, 0, 0, 1, 0, 1, 0]),
        auc=sklearn.roc_auc_score([0, 1, 0, 1, 0, 0, 0], np.concatenate(chances)),
    )


@given(st.lists(st.sampled_from(TAGS), max_size=12))
def test_entities_are_seqevals_however_ill_formed(tags):
    assert find_entities(tags) == [(kind, first, last + 1) for kind, first, last in get_entities(tags)]


def test_entity_scores():
    truth, guesses = np.random.default_rng(0).choice(TAGS[:5], (2, 30, 6)).tolist()
    assert_percent(
        dataset("tagging", truth, labels=TAGS).score([{"tags": row} for row in guesses]),
        seqeval=seqeval.f1_score(truth, guesses),
        precision=seqeval.precision_score(truth, guesses),
        recall=seqeval.recall_score(truth, guesses),
        acc=seqeval.accuracy_score(truth, guesses),
    )


@pytest.mark.parametrize(
    "answer, truths, expected",
    [
        ("The Ann!", ["Bob", "ann"], (1, 1)),
        ("Ann sings well", ["Ann dances"], (0, 0.4)),
        ("", [], (1, 1)),
        ("Ann", [], (0, 0)),
        ("", ["Ann"], (0, 0)),
        ("北京市。", ["北京"], (0, 0.8)),
        ("“约翰·史密斯”……", ["约翰史密斯"], (1, 1)),
        ("１９９０～１９９５年", ["‘１９９０－１９９５’年"], (1, 1)),
    ],
)
def test_answers(answer, truths, expected):
    assert answer_scores(answer, truths) == pytest.approx(expected)


def test_text_stays_text_in_a_table_and_on_a_terminal():
    labels = ["=1+1", "-1", "@SUM(A1)", '"=2"', " +x", "a\tb\n=3", "\x1b[2J\x9b北"]
    predictions = [{"id": "=id", "label": -0.5}, *({"id": n, "label": each} for n, each in enumerate(labels))]
    cells = [line.split("\t") for line in glue_table(predictions, "label").splitlines()]
    assert cells[:2] == [["index", "prediction"], ["'=id", "-0.5"]]
    assert [cell for _, cell in cells[2:]] == [
        "'=1+1",
        "-1",
        "'@SUM(A1)",
        '\'"=2"',
        "'+x",
        "a b =3",
        "[2J 北",
    ]
    assert json_lines(predictions[-1:]) == '{"id": 6, "label": "\\u001b[2J\\u009b北"}\n'

from itertools import permutations, product

import numpy as np
import pytest
from seqeval.metrics import f1_score as entity_f1
from sklearn import metrics
from sklearn.dummy import DummyClassifier

from ernie_pt import CompareOptions, compare
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import TYPES
from tests.support.finetuning import json_lines, made_up, save_model, write_rows, write_tasks


def majority(folder, entry):
    given = {"tasks": write_tasks(folder, t=entry), "out": folder / "out", "seeds": [0], "epochs": 0.01}
    return compare(CompareOptions(models=[save_model(folder / "start")], fused_ops=False, **given)).majority


@pytest.mark.parametrize("metric", ["acc", "f1", "f1mac", "mcc", "auc"])
def test_classification_matches_scikit_learns_dummy(tmp_path, metric):
    train, dev = [0, 1, 1, 1, 0], [0, 0, 0, 1, 1, 0, 0]  # the dev file's own majority is the other class
    entry = {"task_type": "classification", "metrics": [metric]}
    for split, labels in (("train", train), ("dev", dev)):
        entry[split] = write_rows(
            tmp_path / f"{split}.jsonl", [{"text": "red", "label": n} for n in labels]
        ).name
    dummy = DummyClassifier(strategy="most_frequent").fit(np.zeros((len(train), 1)), train)
    names = {"acc": "accuracy", "f1": "f1", "f1mac": "f1_macro", "mcc": "matthews_corrcoef", "auc": "roc_auc"}
    expected = metrics.get_scorer(names[metric])(dummy, np.zeros((len(dev), 1)), dev)
    assert majority(tmp_path, entry) == pytest.approx(100 * expected)


def test_tagging_matches_a_dummy_over_words(tmp_path):
    entry = made_up(tmp_path, "t", "tagging")
    train, dev = ([row["tags"] for row in json_lines(tmp_path / entry[split])] for split in ("train", "dev"))
    words, truth = np.concatenate(train), np.concatenate(dev)
    dummy = DummyClassifier(strategy="most_frequent").fit(words, words)
    assert majority(tmp_path, entry | {"metrics": ["acc"]}) == pytest.approx(100 * dummy.score(truth, truth))
    assert majority(tmp_path, entry) == 100 * entity_f1(dev, [dummy.predict(row).tolist() for row in dev])


def test_regression_scores_nothing_and_spans_the_unanswerable(tmp_path):
    assert majority(tmp_path, made_up(tmp_path, "r", "regression")) == 0
    entry = made_up(tmp_path, "s", "span", dev=30)
    share = np.mean([not row["answers"] for row in json_lines(tmp_path / entry["dev"])])
    assert share and majority(tmp_path, entry) == pytest.approx(100 * share)


def test_ranking_is_the_mean_over_every_order():
    kind, task = TYPES["ranking"], Task(name="t", task_type="ranking")
    labels = [[1, 0, 0], [2, 1, 2, 0], [0, 0]]
    examples = [Example(0, "", [], label) for label in labels]
    orders = product(*(permutations(range(len(label))) for label in labels))
    found = [kind.measure(task, examples, [{"scores": list(each)} for each in order]) for order in orders]
    expected = {name: np.mean([each[name] for each in found]) for name in found[0] if name != "auc"}
    assert kind.majority_scores(task, [], examples) == pytest.approx(expected | {"auc": 0.5})

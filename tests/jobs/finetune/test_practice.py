"""What tells a user whether a task was learned: counts, baselines, a dev split and scores by class."""

import json
import logging
from collections import Counter

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn.metrics import precision_recall_fscore_support
from sklearn.utils.class_weight import compute_class_weight

from ernie_pt import EvaluateOptions, InputError, evaluate, finetune
from ernie_pt.jobs.finetune.job import plan_run
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.training.dev_split import split_off_dev
from tests.support.finetuning import MAKERS, json_lines, made_up, options, sentence, write_rows, write_tasks


def lopsided(folder, **settings):
    """Write a task in which one row in 25 is rare, as are a third of the rows with "red"."""
    random = np.random.default_rng(0)
    for split, count in (("train", 300), ("dev", 100)):
        texts = [sentence(random, "red") if n % 25 < 3 else sentence(random) for n in range(count)]
        rows = [{"text": text, "label": "usual" if n % 25 else "rare"} for n, text in enumerate(texts)]
        write_rows(folder / f"{split}.jsonl", rows)
    entry = {"task_type": "classification", "train": "train.jsonl", "dev": "dev.jsonl"}
    return write_tasks(folder, t=entry | settings)


def test_a_model_that_learned_nothing_is_told_from_its_high_accuracy(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    result = finetune(options(lopsided(tmp_path), tmp_path / "run", bsz=50))
    assert result.metrics["eval_t_acc"] == 96
    assert "t trains on: 'usual' 288, 'rare' 12." in caplog.text
    assert "The majority score on t, which ignores the text: acc 96.00." in caplog.text
    assert "accuracy says little" in caplog.text
    assert "predicts the same for all 100 examples of t" in caplog.text
    caplog.clear()
    scores = evaluate(EvaluateOptions(model=tmp_path / "run", file=tmp_path / "dev.jsonl"))
    assert scores["classes"]["rare"] == {"precision": 0, "recall": 0, "f1": 0, "count": 4}
    assert "predicts the same" in caplog.text


def test_class_weights_make_the_model_find_the_rare_class(tmp_path, caplog):
    finetune(
        options(
            lopsided(tmp_path, class_weights="balanced", metrics=["f1mac"]),
            tmp_path / "run",
            bsz=100,
            epochs=15,
            dropout=0.0,
        )
    )
    classes = json.loads((tmp_path / "run" / "predictions" / "classes.json").read_text())["t_dev"]
    assert classes["rare"]["recall"] >= 50 and classes["usual"]["recall"] > 85
    assert "predicts the same" not in caplog.text
    with pytest.raises(InputError, match="t's class_weights: was"):
        finetune(options(lopsided(tmp_path), tmp_path / "run", bsz=100, epochs=15, dropout=0.0))


@pytest.mark.parametrize("task_type", ["classification", "tagging", "multilabel"])
@pytest.mark.parametrize("is_balanced", [True, False])
def test_the_weighted_loss_is_numpys(tmp_path, task_type, is_balanced):
    name = "B-COL" if task_type == "tagging" else "red"
    entry = made_up(tmp_path, "t", task_type) | {"class_weights": "balanced" if is_balanced else {name: 3}}
    run = plan_run(options(write_tasks(tmp_path, t=entry), tmp_path / "run", bsz=24))
    (stage,), labels = run.stages, run.data[0].entry.task.labels
    (batch,) = next(stage.stream.open(run.share)).batches
    stage.objective.eval()
    logits = logits_of(run.network, batch).astype(np.float64)
    weights = np.array([3.0 if label == name else 1.0 for label in labels])
    if task_type == "multilabel":
        truth, chances = batch.targets.reshape(logits.shape), 1 / (1 + np.exp(-logits))
        weights = (1 - truth).sum(axis=0) / truth.sum(axis=0) if is_balanced else weights
        losses = -(weights * truth * np.log(chances) + (1 - truth) * np.log(1 - chances)).mean(axis=1)
    else:
        if is_balanced:
            weights = compute_class_weight("balanced", classes=np.arange(len(labels)), y=batch.targets)
        losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), batch.targets]
        losses *= weights[batch.targets]
    assert stage.objective(batch)["task_loss"].item() == pytest.approx(losses.sum(), rel=1e-5)


def logits_of(network, batch):
    rows = Sequences(batch.lengths)
    return network(
        batch.task, network.embed(batch.token_ids, batch.type_ids, rows), rows, batch.reads
    ).numpy()


@pytest.mark.parametrize(
    "task_type, settings, message",
    [
        ("classification", {"class_weights": {"purple": 2}}, "class_weights of t: the label 'purple'"),
        ("classification", {"class_weights": [1, 2, 3]}, "must be `balanced`, or labels with weights"),
        ("classification", {"class_weights": {"red": -1}}, "must be from 0"),
        ("regression", {"class_weights": "balanced"}, "only for classification, tagging, multilabel"),
        ("classification", {"dev_ratio": 0.1}, "takes the place of `dev`"),
        ("classification", {"dev_ratio": 0.001, "dev": None}, "sets aside none"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(tmp_path, task_type, settings, message):
    with pytest.raises(InputError, match=message):
        finetune(
            options(write_tasks(tmp_path, t=made_up(tmp_path, "t", task_type) | settings), tmp_path / "run")
        )


def test_scores_by_class_are_those_of_scikit_learn_and_seqeval(tmp_path):
    entries = {
        kind: made_up(tmp_path, kind, kind, train=40, dev=40) for kind in ("classification", "tagging")
    }
    finetune(options(write_tasks(tmp_path, **entries), tmp_path / "run", epochs=5))
    out = tmp_path / "run" / "predictions"
    classes = json.loads((out / "classes.json").read_text())

    def sides(kind, key):
        return [
            [row[key] for row in json_lines(p)]
            for p in (tmp_path / f"{kind}-dev.jsonl", out / f"{kind}_dev.jsonl")
        ]

    expected = np.transpose(
        precision_recall_fscore_support(*sides("classification", "label"), zero_division=0)
    )
    found = np.array([list(each.values()) for each in classes["classification_dev"].values()])
    assert found / [100, 100, 100, 1] == pytest.approx(expected)
    report = classification_report(*sides("tagging", "tags"), output_dict=True, zero_division=0)
    found = np.array([list(classes["tagging_dev"][kind].values()) for kind in ("COL", "PER")])
    assert found / [100, 100, 100, 1] == pytest.approx(
        np.array([[*report[kind].values()] for kind in ("COL", "PER")])
    )
    assert ((found[:, :3] > 0) & (found[:, :3] < 100)).any()


@pytest.mark.parametrize("seed", range(4))
def test_a_split_keeps_proportions_and_duplicates_whatever_the_order(seed):
    sizes = {"a": 600, "b": 150, "c": 50, "lone": 1}
    texts = [(f"Text {name} {n}", name) for name, size in sizes.items() for n in range(size)]
    texts += [(f" {text.upper()}!", name) for text, name in texts[:-1:5]]
    examples = [Example(n, "", [text], name) for n, (text, name) in enumerate(texts)]
    task = Task(name="t", task_type="classification")
    train, dev = split_off_dev(task, examples, 0.1, seed)
    assert sorted(each.id for each in train + dev) == list(range(len(examples)))
    counts = Counter(each.label for each in dev)
    assert [counts[name] for name in sizes] == pytest.approx([72, 18, 6, 0], abs=1) and not counts["lone"]
    plain = [{each.texts[0].strip(" !").lower() for each in side} for side in (train, dev)]
    assert not plain[0] & plain[1] and len(plain[1]) < len(dev)
    assert split_off_dev(task, examples[::-1], 0.1, seed)[1] == dev[::-1]
    assert split_off_dev(task, examples, 0.1, seed + 1)[1] != dev


@pytest.mark.parametrize("task_type", MAKERS)
def test_every_type_is_scored_on_rows_that_it_does_not_train_on(tmp_path, caplog, task_type):
    caplog.set_level(logging.INFO)
    rows = [MAKERS[task_type](np.random.default_rng(n)) | {"query": f"w{n}", "id": n} for n in range(40)]
    entry = {"task_type": task_type, "train": write_rows(tmp_path / "all.jsonl", rows).name}
    plan_run(options(write_tasks(tmp_path, t=entry), tmp_path / "run"))
    assert "`dev_ratio: 0.1`" in caplog.text
    settings = options(write_tasks(tmp_path, t=entry | {"dev_ratio": 0.25}), tmp_path / "run", max_steps=1)
    assert "eval_score" in finetune(settings).metrics
    scored = {each["id"] for each in json_lines(tmp_path / "run" / "predictions" / "t_dev.jsonl")}
    assert len(scored) == 10
    assert {each.id for each in plan_run(settings).data[0].train.examples} == set(range(40)) - scored


@pytest.mark.parametrize("relevance, warns", [(lambda n: 1, True), (lambda n: n % 2, False)])
def test_ranking_data_without_negatives_is_warned_of(tmp_path, caplog, relevance, warns):
    rows = [{"query": f"w{n // 2}", "candidate": f"w{n}", "label": relevance(n)} for n in range(8)]
    entry = {"task_type": "ranking", "train": write_rows(tmp_path / "all.jsonl", rows).name}
    plan_run(options(write_tasks(tmp_path, t=entry), tmp_path / "run"))
    assert ("4 of the 4 queries of t have no negative" in caplog.text) == warns

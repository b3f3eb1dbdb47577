"""Heads in a peer's layout. tests/interop compares published ones with transformers' own results."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from ernie_pt import (
    EncodeOptions,
    EvaluateOptions,
    ExportOptions,
    InputError,
    PredictOptions,
    encode,
    evaluate,
    export,
    finetune,
    predict,
)
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.families.table import FAMILIES
from ernie_pt.model.formats import write_ernie
from ernie_pt.model.formats.task_heads import write_heads
from ernie_pt.tasks.heads import make_head
from ernie_pt.tasks.types.table import TYPES
from ernie_pt.train.guards.stop import StopRequest
from tests.support.families import SETTINGS, random_model
from tests.support.finetuning import (
    MAKERS,
    TOKENIZER,
    json_lines,
    made_up,
    options,
    save_model,
    write_rows,
    write_tasks,
)

LABELS = {"classification": ("red", "green", "blue", "grey"), "tagging": ("O", "B-PER", "I-PER", "B-COL")}
LABELS["multilabel"] = LABELS["classification"]


def tuned(folder, task_type, labels=None, family=None):
    """Save a model in our layout, with a random head."""
    if family:
        model = random_model(family)
        write_ernie(folder, model.config, model.weights)
        TOKENIZER.save_pretrained(folder)
    else:
        save_model(folder)
    kind, labels, random = TYPES[task_type], labels or LABELS.get(task_type, ()), np.random.default_rng(0)
    weight, bias = np.split(random.normal(size=(33, len(kind.output_names(labels)))).astype("float32"), [32])
    settings = {"text": kind.text_columns, "label": kind.label_column, "max_seqlen": 24}
    write_heads(folder, {"own": make_head(task_type, labels, settings, weight, bias[0])})
    return folder


def published(source, peer="hf", **changes):
    out = source.with_name(f"{source.name}-{peer}")
    export(ExportOptions(model=source, format=peer, out=out))
    (out / "config.json").write_text(json.dumps(config_of(out) | changes))
    return out


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def rows_file(folder, task_type):
    random = np.random.default_rng(1)
    return write_rows(folder / "rows.jsonl", [MAKERS[task_type](random) for _ in range(6)])


def predictions(model, file, **changes):
    return predict(PredictOptions(model=model, file=file, **changes))


@pytest.mark.parametrize("task_type", [name for name, kind in TYPES.items() if kind.head_use != "vectors"])
def test_each_type_predicts_and_scores_as_before_it_left(tmp_path, task_type):
    own, file = tuned(tmp_path / "own", task_type), rows_file(tmp_path, task_type)
    theirs = published(own)
    assert predictions(theirs, file) == predictions(own, file)
    scores = [list(evaluate(EvaluateOptions(model=each, file=file)).values()) for each in (theirs, own)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("family", "peer", "task_type"),
    [
        (name, peer, task_type)
        for name in (None, *SETTINGS)
        for peer, dialect in FAMILIES[name or "bert"].dialects.items()
        for task_type in ("classification", "tagging", "span")
        if TYPES[task_type].head_use in dialect.classes
    ],
)
def test_every_familys_head_comes_in_and_goes_out_bit_for_bit(tmp_path, family, peer, task_type):
    own = tuned(tmp_path / "own", task_type, family=family)
    first = published(own, peer)
    second = published(first, peer)
    (before,), (after,) = (TrainedModel.open(each).heads.values() for each in (own, second))
    assert config_of(first) == config_of(second) and config_of(first)["model_type"] in (
        family,
        "bert",
        "ernie",
    )
    np.testing.assert_equal(vars(replace(after, settings={})), vars(replace(before, settings={})))
    np.testing.assert_equal(*(TrainedModel.open(each).stored.weights for each in (first, second)))


@pytest.mark.parametrize(
    ("header", "changes"),
    [("sentence1\tsentence2", {}), ("text\ttext_pair", {}), ("a\tb", {"text": ["a", "b"]})],
)
def test_a_file_of_pairs_is_read_as_pairs(tmp_path, header, changes):
    model = published(tuned(tmp_path / "own", "regression"))
    (tmp_path / "in.tsv").write_text(f"{header}\nwho\tann red\nwho\tw1 blue\n")
    scores = np.exp([each["score"] for each in predictions(model, tmp_path / "in.tsv", **changes)])
    (ranked,) = predictions(model, tmp_path / "in.tsv", task="ranking", **changes)
    assert scores[0] != scores[1] and ranked["scores"] == pytest.approx(scores / scores.sum(), abs=1e-5)


def test_numbers_stand_for_named_labels_only_in_a_stated_order(tmp_path):
    model, file = published(tuned(tmp_path / "own", "classification")), rows_file(tmp_path, "classification")
    order = ["grey", "blue", "red", "green"]
    answers = zip(json_lines(file), predictions(model, file), strict=True)
    rows = [{"review": row["text"], "y": order.index(found["label"])} for row, found in answers]
    named = {"model": model, "file": write_rows(file, rows), "text_columns": "review", "label_column": "y"}
    with pytest.raises(InputError, match=r"is not one that.*from --labels"):
        evaluate(EvaluateOptions(**named))
    with pytest.raises(InputError, match="--labels must list each"):
        evaluate(EvaluateOptions(**named, labels=order[:3]))
    assert evaluate(EvaluateOptions(**named, labels=order))["eval_classification_acc"] == 100


@pytest.mark.parametrize("labels", [[], ["Grey", "Blue", "Red", "Green"]])
def test_fine_tuning_goes_on_from_the_head_under_any_name_and_order(tmp_path, labels):
    model = published(tuned(tmp_path / "own", "classification"))
    tasks = write_tasks(tmp_path, mine=made_up(tmp_path, "t", "classification") | {"labels": labels})
    finetune(options(tasks, tmp_path / "run", from_pretrained=model, lr=1e-12))
    found = (predictions(each, tmp_path / "t-dev.jsonl") for each in (model, tmp_path / "run"))
    for before, after in zip(*found, strict=True):
        scores = {label.lower(): score for label, score in after["scores"].items()}
        assert scores == pytest.approx(before["scores"], abs=1e-5)


@pytest.mark.parametrize(("begins_with_head", "count"), [(True, 4), (False, 3)])
def test_a_stopped_run_keeps_the_labels_that_it_began_with(tmp_path, monkeypatch, begins_with_head, count):
    model = published(tuned(tmp_path / "own", "classification"))
    tasks = write_tasks(tmp_path, mine=made_up(tmp_path, "t", "classification"))
    run = options(tasks, tmp_path / "run", from_pretrained=model)
    with monkeypatch.context() as patch:
        patch.setattr(StopRequest, "is_due", lambda self: True)
        if not begins_with_head:  # as the first release did
            patch.setattr(TrainedModel, "published_heads", {})
        assert not finetune(run).finished
    assert finetune(run).finished
    assert len(TrainedModel.open(tmp_path / "run").heads["mine"].labels) == count


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"problem_type": "regression"}, "4 outputs for 'regression'"),
        ({"architectures": ["BertForMultipleChoice"]}, "BertForMultipleChoice.*classifier.bias"),
        ({"architectures": None}, "without architectures"),
        ({"id2label": {"0": "a", "1": "b"}}, "outputs from 0 to 3"),
        ({"id2label": dict(enumerate("abca"))}, "one name to several"),
    ],
)
def test_a_head_that_cannot_be_run_is_refused_and_never_dropped_in_silence(tmp_path, changes, cause):
    model = published(tuned(tmp_path / "own", "classification"), **changes)
    with pytest.raises(InputError, match=cause):
        predictions(model, rows_file(tmp_path, "classification"))
    (note,) = export(ExportOptions(model=model, format="hf", out=tmp_path / "out"))
    assert note.startswith("Part of the model is left out.")


def test_an_export_names_what_it_leaves_out(tmp_path):
    model = published(tuned(tmp_path / "own", "tagging"))
    notes = export(ExportOptions(model=model, format="ernie", out=tmp_path / "a"))
    assert notes[0].startswith("The heads of tagging are left out")
    tensors = safetensors.numpy.load_file(model / "model.safetensors") | {"crf.transitions": np.eye(4)}
    safetensors.numpy.save_file(tensors, model / "model.safetensors")
    assert "crf.transitions" in export(ExportOptions(model=model, format="hf", out=tmp_path / "b"))[0]


@pytest.mark.parametrize(
    ("own", "renamed"),
    [
        ("O B-PER M-PER E-PER S-PER", "O B-PER I-PER I-PER B-PER"),
        ("O B_LOC I_LOC L_LOC U_LOC", "O B-LOC I-LOC I-LOC B-LOC"),
        ("PER-B PER-I O", "B-PER I-PER O"),
        ("B M E S", "B-SPAN I-SPAN I-SPAN B-SPAN"),
        ("N V M O ADJ", "N V M O ADJ"),
    ],
)
def test_tags_leave_as_bio_and_come_back_as_they_were(tmp_path, own, renamed):
    model = published(tuned(tmp_path / "own", "tagging", tuple(own.split())))
    assert list(config_of(model)["id2label"].values()) == renamed.split()
    assert TrainedModel.open(model).heads["tagging"].labels == tuple(own.split())


@pytest.mark.parametrize(
    ("task_type", "name", "content"),
    [
        ("classification", "a.txt", "w1 red, w2\nblue\n"),
        ("classification", "a.tsv", "index\tsentence\n0\tw1 red, w2\n1\tblue\n"),
        ("classification", "a.csv", 'Label,Text\nred,"w1 red, w2"\nred,blue\n'),
        ("tagging", "a.txt", "w1 red, w2\nblue\n"),
        ("tagging", "a.conll", "w1 O\nred B-COL\n, O\nw2 O\n\nblue O\n"),
        ("tagging", "a.jsonl", '{"words": ["w1", "red", ",", "w2"]}\n{"words": ["blue"]}\n'),
    ],
)
def test_usual_files_need_no_column_names(tmp_path, caplog, task_type, name, content):
    model = published(tuned(tmp_path / "own", task_type))
    expected = predictions(model, [{"text": "w1 red, w2"}, {"text": "blue"}])
    (tmp_path / name).write_text(content)
    key = "tags" if task_type == "tagging" else "scores"
    assert [each[key] for each in predictions(model, tmp_path / name)] == [each[key] for each in expected]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_an_answer_model_abstains_only_when_allowed(tmp_path):
    model = published(tuned(tmp_path / "own", "span"))
    tensors = safetensors.numpy.load_file(model / "model.safetensors")
    # Both logits now measure how like the first token a token is.
    first = encode(EncodeOptions(model=model, texts=["who"], pooling="first", fused_ops=False)).vectors
    safetensors.numpy.save_file(tensors | {"qa_outputs.weight": first[[0, 0]]}, model / "model.safetensors")
    rows = [{"question": "who", "context": "w1 red"}]
    assert [bool(predictions(model, rows, may_abstain=may)[0]["answer"]) for may in (0, 1)] == [True, False]

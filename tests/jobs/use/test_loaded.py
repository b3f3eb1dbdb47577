"""`load`, on a model's own network and on its ONNX export, beside the commands."""

import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ernie_pt import (
    EncodeOptions,
    ExportOptions,
    FillMaskOptions,
    InputError,
    PredictOptions,
    encode,
    export,
    fill_mask,
    finetune,
    load,
    predict,
)
from ernie_pt.tasks.types.table import TYPES
from tests.support import ROOT, STORED, embedding
from tests.support.finetuning import MAKERS, made_up, options, write_tasks
from tests.support.onnx import assert_alike, exported
from tests.support.tiny_models import random_texts, save_model

LONG = "w1 w2 anns bob red " * 9
ITEMS = {
    "tagging": ["anns bob w1 red", "", LONG, ["w1", "anns"]],
    "span": [("who", "w1 Anns red w2"), ("who", LONG)],
    "ranking": [("who", ["w1 ann", "red", LONG]), ("who", ["bob"])],
    "embedding": [("w1 ann", "w9 red"), ("w2", LONG)],
}
TEXTS = ["w1 red", "", LONG, "blue 北京"]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    entries = {kind: made_up(folder, kind, kind) for kind in MAKERS}
    entries["embedding"] = embedding.made_up(folder, "embedding", widths=[8])
    finetune(options(write_tasks(folder, **entries), folder / "run"))
    return folder / "run"


def as_row(kind, item):
    return dict(zip(TYPES[kind].text_columns, item if isinstance(item, tuple) else [item], strict=True))


@pytest.mark.parametrize("kind", TYPES)
def test_every_task_type_predicts_what_the_command_does_also_from_onnx(tuned, tmp_path, kind):
    items = ITEMS.get(kind, TEXTS)
    rows = [as_row(kind, item) for item in items]
    expected = predict(PredictOptions(model=tuned, task=kind, file=rows))
    model = load(tuned, kind, fused_ops=False)
    assert model.predict(items) == model.predict(iter(rows)) == expected and model.predict([]) == []
    out = exported(tuned, tmp_path / "out", task=None if kind == "embedding" else kind)
    assert_alike(load(out).predict(items), expected)
    assert_alike(
        [load(out, threads=1).predict([item])[0] | {"id": n} for n, item in enumerate(items)], expected
    )
    assert_alike(predict(PredictOptions(model=out, file=rows)), expected)


@pytest.mark.parametrize("flags", [{}, {"width": 8}, {"prompt": "who "}])
def test_vectors_are_those_of_the_command(tuned, tmp_path, flags):
    expected = encode(EncodeOptions(model=tuned, texts=TEXTS, fused_ops=False, **flags)).vectors
    for model in (load(tuned, fused_ops=False), load(exported(tuned, tmp_path / "out"))):
        found = model.encode(TEXTS, **flags)
        assert found.dtype == np.float32 and model.encode([], **flags).shape == (0, expected.shape[1])
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_masks_are_filled_as_by_the_command(tmp_path):
    save_model(tmp_path)
    (expected,) = fill_mask(FillMaskOptions(model=tmp_path, texts=["red [MASK] sits [MASK]"], top_k=2))
    assert load(tmp_path, fused_ops=False).fill_mask(expected.text, top_k=2) == expected


def test_a_head_without_columns_takes_texts_and_pairs_together(tuned, tmp_path):
    export(ExportOptions(model=tuned, task="classification", format="hf", out=tmp_path / "hf"))
    rows = [{"text": "w1 red"}, {"premise": "w1", "hypothesis": "blue"}]
    expected = [predict(PredictOptions(model=tmp_path / "hf", file=[row]))[0] for row in rows]
    expected[1]["id"] = 1
    for folder in (tmp_path / "hf", exported(tmp_path / "hf", tmp_path / "out")):
        model = load(folder, fused_ops=False)
        assert_alike(model.predict(["w1 red", ("w1", "blue")]), expected)
        assert_alike(model.predict(rows), expected)


@pytest.mark.parametrize(
    ("task", "call", "message"),
    [
        ("classification", lambda model: model.predict("w1 red"), "Give a list"),
        ("classification", lambda model: model.predict({"text": ["w1"]}), "Give a list"),
        ("classification", lambda model: model.predict({"w1", "w2"}), "Give a list"),
        ("classification", lambda model: model.predict(["w1", None]), "item 1: expected a text"),
        ("classification", lambda model: model.predict([{"text": float("nan")}]), "item 0: expected a text"),
        ("classification", lambda model: model.predict([("w1", "w2")]), "reads one text"),
        ("classification", lambda model: model.predict([{"body": "w1"}]), "there is no 'text'"),
        ("classification", lambda model: model.predict(["\ud800"]), "not valid Unicode"),
        ("span", lambda model: model.predict(["who"]), "a pair of texts .*question.*context"),
        ("ranking", lambda model: model.predict([("who", [])]), "has no candidates"),
        (None, lambda model: model.predict(["w1"]), "has several tasks"),
        (None, lambda model: model.encode("w1"), "Give a list"),
        (None, lambda model: model.encode([b"w1"]), "item 0: expected a text"),
        (None, lambda model: model.encode(["w1"], width=0), "width is 0"),
        (None, lambda model: model.encode(["w1"], prompt_name="query"), "has no prompt called"),
        ("other", None, "has no task 'other'"),
    ],
)
def test_mistakes_are_named(tuned, task, call, message):
    with pytest.raises(InputError, match=message):
        call(load(tuned, task, fused_ops=False))


def test_threads_get_their_own_results_from_several_models_and_nothing_is_logged(tmp_path, caplog):
    save_model(tmp_path / "model", has_position_table=False, rope_theta=100.0)
    models = [load(tmp_path / "model", fused_ops=each) for each in (True, False)]
    models.append(load(exported(tmp_path / "model", tmp_path / "out")))
    jobs = [(model, [text, "cat"]) for text in random_texts(40, 20) for model in models]
    expected = [model.encode(texts) for model, texts in jobs]
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "ernie_pt"), ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda job: job[0].encode(job[1]), jobs))
    np.testing.assert_array_equal(found, expected)
    assert not caplog.records


@pytest.mark.parametrize("is_onnx", [False, True])
def test_calls_open_no_file_or_socket_and_an_export_needs_no_paddle(tmp_path, is_onnx):
    model = STORED / "tuned-v1"
    model = exported(model, tmp_path / "out", task="names", int8=True) if is_onnx else model
    script = f"""
import json, sys
if {is_onnx}:
    sys.modules["paddle"] = sys.modules["numba"] = None
import ernie_pt
model = ernie_pt.load(sys.argv[1], "names")
events = []
sys.addaudithook(lambda event, what: event.startswith(("open", "socket", "os.")) and events.append(str(what)))
found = model.predict(["w1 ann bob red w2"])
print(json.dumps([found[0]["tags"], list(events)]))
"""
    result = subprocess.run([sys.executable, "-c", script, model], cwd=ROOT, capture_output=True, text=True)
    expected = load(STORED / "tuned-v1", "names", fused_ops=False).predict(["w1 ann bob red w2"])[0]["tags"]
    assert json.loads(result.stdout or "null") == [expected, []], result.stderr

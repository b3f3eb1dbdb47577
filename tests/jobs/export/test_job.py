"""What needs no peer. tests/interop loads the exports in transformers and PaddleNLP."""

import json
import re

import numpy as np
import pytest

from ernie_pt import InputError
from ernie_pt.jobs.export.job import TARGETS, ExportOptions, export
from ernie_pt.jobs.export.target import Target
from ernie_pt.model.formats import read_model
from tests.support import GOLDEN, refusal, run_cli, run_python
from tests.support.model_folders import assert_identical, copy_with, outputs, save_random

ALBERT = {"embedding_size": 16, "share_layers": True, "hidden_act": "gelu_tanh"}


def random_batch(rows, length):
    random = np.random.default_rng(length)
    ids = random.integers(1, 200, (rows, length))
    ids[1:, length // 2 + 1 :] = 0
    return ids, random.integers(0, 2, (rows, length))


def export_random(tmp_path, target, logits=False, **settings):
    model = save_random(tmp_path / "model", **settings)
    notes = export(ExportOptions(model=model, format=target, out=tmp_path / "out", logits=logits))
    return model, tmp_path / "out", " ".join(notes)


@pytest.mark.parametrize("target", ["ernie", "hf", "paddlenlp"])
@pytest.mark.parametrize(
    "settings", [{"in_order_label": 0}, {"share_layers": True}, {"task_type_vocab_size": 3, "task_id": 2}]
)
def test_an_export_read_back_is_the_same_function(tmp_path, target, settings):
    model, out, _ = export_random(tmp_path, target, **settings)
    before, after = (outputs(folder, *random_batch(2, 9)) for folder in (model, out))
    for name in before:
        np.testing.assert_allclose(after[name], before[name], atol=1e-5)
    assert read_model(out).config.in_order_label == (target == "ernie")


def test_a_trip_through_every_format_leaves_the_tensors_identical(tmp_path):
    model = GOLDEN / "model"
    for target in ("hf", "paddlenlp", "ernie"):
        export(ExportOptions(model=model, format=target, out=tmp_path / target))
        model = tmp_path / target
    assert_identical(read_model(model).weights, read_model(GOLDEN / "model").weights)
    assert read_model(model).config.layer_norm_eps == 1e-5


def test_an_inexact_export_gives_the_cause_and_the_size(tmp_path):
    model, out, notes = export_random(tmp_path, "ernie", layer_norm_eps=1e-3)
    as_upstream = copy_with(out, tmp_path / "upstream", ernie_pt={"format_version": 1})
    batch = random_batch(1, 60)
    real = np.abs(outputs(model, *batch)["states"] - outputs(as_upstream, *batch)["states"]).max()
    reported = re.search(r"epsilon 1e-05 in place of 0\.001\. .* states differ by up to (\S+),", notes)
    assert 1 / 3 < float(reported[1]) / real < 3


@pytest.mark.parametrize(
    ("target", "settings", "cause"),
    [
        ("ernie", ALBERT, "embedding_size"),
        ("ernie", {"pre_norm": True}, "pre_norm"),
        ("paddlenlp", {"causal": True}, "causal"),
        ("hf", {**ALBERT, "causal": True}, "embedding_size and causal"),
        ("hf", {"pre_norm": True, "hidden_act": "relu"}, "pre_norm and hidden_act relu"),
        ("hf", {"value_hidden_size_per_head": 4}, "value_hidden_size_per_head"),
        ("hf", {"vocab_size": 100}, "213 entries, but the model has only 100"),
    ],
)
def test_an_impossible_export_is_refused_and_leaves_nothing(tmp_path, target, settings, cause):
    with pytest.raises(InputError, match=cause):
        export_random(tmp_path, target, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("settings", "logits", "names"),
    [
        ({}, False, ["pooled", "states"]),
        ({**ALBERT, "in_order_label": 0}, True, ["pooled", "states", "word_logits", "pair_logits"]),
        ({"causal": True, "pre_norm": True, "without": ("pooler",)}, True, ["states", "word_logits"]),
    ],
)
def test_the_inference_program_gives_the_eager_outputs_at_three_shapes(tmp_path, settings, logits, names):
    import paddle.inference

    model, out, _ = export_random(tmp_path, "inference", logits, task_type_vocab_size=2, **settings)
    config = paddle.inference.Config(str(out / "model.json"), str(out / "model.pdiparams"))
    predictor = paddle.inference.create_predictor(config)
    assert predictor.get_input_names() == ["src_ids", "sent_ids"]
    for shape in [(1, 3), (5, 17), (2, 64)]:
        batch = random_batch(*shape)
        eager = outputs(model, *batch)
        for name, result in zip(
            names, predictor.run([paddle.to_tensor(part) for part in batch]), strict=True
        ):
            real = batch[0] != 0 if eager[name].ndim == 3 else slice(None)
            np.testing.assert_allclose(result.numpy()[real], eager[name][real], atol=2e-5)
    assert (out / "vocab.txt").exists()


def test_the_inference_export_ignores_the_fused_operators_of_an_earlier_run(tmp_path, monkeypatch):
    from ernie_pt.kernels.operators import ACTIVE

    monkeypatch.setattr(ACTIVE, "layer_norm", "cannot be traced")
    _, out, _ = export_random(tmp_path, "inference", logits=True, num_hidden_layers=1)
    assert (out / "model.json").exists() and ACTIVE.layer_norm == "cannot be traced"


def test_the_card_has_options_and_scores_but_no_folders_or_markup(tmp_path):
    model = save_random(tmp_path / "run")
    hostile = "x\n```\n<b>\x1b[2J\u202e"
    options = {
        "lr": 0.003,
        "data_dir": "/home/ann/shards/",
        "more": ["C:\\Users\\ann\\a.txt"],
        "name": hostile,
    }
    (model / "run.json").write_text(json.dumps({"format_version": 1, "job": "pretrain", "options": options}))
    lines = [{"step": 5, "eval_mlm_loss": 6.5}, {"step": 9, "eval_mlm_loss": 4.25}, {"step": 10, "loss": 1}]
    (model / "metrics.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines) + '{"eval_')
    run_cli("export", model, "--format", "hf", "--out", tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text()
    scores, run = map(json.loads, re.findall(r"^```json\n(.*?)^```", card, re.DOTALL | re.MULTILINE))
    assert scores == {"step": 9, "eval_mlm_loss": 4.25}
    assert run == {"job": "pretrain", "options": options | {"data_dir": "shards", "more": ["a.txt"]}}
    assert card.replace("\n", "").isprintable() and str(tmp_path) not in card


@pytest.mark.parametrize(("metric", "step"), [("eval_mlm_loss", 2), ("eval_pair_accuracy", 1)])
def test_the_card_of_the_best_checkpoint_has_its_own_scores(tmp_path, metric, step):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "options": {"best_metric": metric}}))
    rows = [(1, 5.0, 0.9), (2, 3.0, 0.7), (3, 4.0, 0.8)]
    lines = [
        json.dumps({"step": n, "eval_mlm_loss": loss, "eval_pair_accuracy": share}) for n, loss, share in rows
    ]
    (tmp_path / "metrics.jsonl").write_text("\n".join(lines))
    export(ExportOptions(model=save_random(tmp_path / "best"), format="hf", out=tmp_path / "out"))
    assert f'"step": {step},' in (tmp_path / "out" / "README.md").read_text()


def test_a_new_target_is_one_function_and_one_table_entry(tmp_path, monkeypatch):
    def write(folder, request):
        (folder / "shape.txt").write_text(f"{request.model.config.hidden_size} {len(request.tokenizer)}")
        return ["Only the shape is written."]

    monkeypatch.setitem(TARGETS, "shape", Target(write))
    _, out, notes = export_random(tmp_path, "shape")
    assert ((out / "shape.txt").read_text(), notes) == ("32 213", "Only the shape is written.")
    with pytest.raises(InputError, match="--logits is only for --format inference or onnx\\."):
        export_random(tmp_path, "shape", logits=True)


def test_only_the_inference_export_needs_paddle(tmp_path):
    model = save_random(tmp_path / "model")
    script = f"""
import sys
sys.modules["paddle"] = None
from pathlib import Path
from ernie_pt import ExportOptions, export
for target in ("ernie", "hf", "paddlenlp"):
    print(export(ExportOptions(model={str(model)!r}, format=target, out=Path({str(tmp_path)!r}, target))))
"""
    assert "Install PaddlePaddle to have the difference measured" in run_python("-c", script).stdout


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "thesis.txt"):
        assert "not an empty folder" in refusal("export", GOLDEN / "model", "--format", "hf", "--out", out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

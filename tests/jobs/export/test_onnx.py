"""The graph of each family beside its network, and int8."""

import json
import logging
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ernie_pt import (
    EncodeOptions,
    ErnieTokenizer,
    EvaluateOptions,
    ExportOptions,
    FillMaskOptions,
    GenerateOptions,
    InputError,
    encode,
    evaluate,
    export,
    fill_mask,
    generate,
    load,
)
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import tensors
from ernie_pt.model.formats import write_ernie
from ernie_pt.model.formats.task_heads import write_heads
from ernie_pt.model.nn.inference import language_network, task_network
from ernie_pt.tasks.heads import make_head
from tests.support import STORED, families
from tests.support.finetuning import write_rows
from tests.support.onnx import assert_alike, exported, onnx, run_padded

_BERT = {"type_vocab_size": 2, "has_pair_head": True, "pad_token_id": 0}
MODELS = {name: (name, {}) for name in families.SETTINGS} | {
    "bert": ("roberta", _BERT),
    "ernie": ("roberta", _BERT | {"task_type_vocab_size": 3, "task_id": 2, "rel_pos_size": 33}),
    "albert": ("roberta", _BERT | {"embedding_size": 8, "share_layers": True, "hidden_act": "gelu_tanh"}),
    "own widths": ("roberta", _BERT | {"query_hidden_size_per_head": 6, "value_hidden_size_per_head": 10}),
    "causal": ("roberta", _BERT | {"causal": True, "pre_norm": True, "has_pooler": False}),
    "one deberta layer": ("deberta-v2", {"num_hidden_layers": 1}),
    "modernbert by its mean": ("modernbert", {"pooler_input": "mean", "has_pair_head": False}),
}
SHAPES = ([3], [9, 4, 9, 2], [160, 37])
PIECES = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *(f"w{n}" for n in range(208))]
TOKENIZER = ErnieTokenizer({piece: index for index, piece in enumerate(PIECES)})
LABELS = {"classification": ("a", "b", "c"), "tagging": ("O", "B-X", "I-X")}


def saved(folder, model, *task_types):
    write_ernie(folder, model.config, model.weights)
    TOKENIZER.save_pretrained(folder)
    random, heads = np.random.default_rng(1), {}
    for kind in task_types:
        weight, bias = random.normal(0, 0.3, (2, model.config.hidden_size, 3)).astype(np.float32)
        settings = {"max_seqlen": 64, "text": ("text",), "label": "label"}
        heads[kind] = make_head(kind, LABELS[kind], settings, weight, bias[0])
    write_heads(folder, heads)
    return heads


def texts(count):
    random = np.random.default_rng(2)
    return [" ".join(random.choice(PIECES[5:], random.integers(1, 12))) for _ in range(count)]


@pytest.mark.parametrize("name", MODELS)
def test_the_float_graph_gives_the_networks_outputs_at_three_shapes(tmp_path, name):
    family, settings = MODELS[name]
    model, random = families.random_model(family, **settings), np.random.default_rng(0)
    heads = saved(tmp_path / "model", model, *LABELS)
    body = exported(tmp_path / "model", tmp_path / "body", logits=True)
    onnx.checker.check_model(body / "model.onnx", full_check=True)
    tasks = {kind: exported(tmp_path / "model", tmp_path / kind, task=kind) for kind in heads}
    network, words = task_network(model, heads), language_network(model)
    for lengths in SHAPES:
        rows, layout = [random.integers(len(PIECES), size=length) for length in lengths], Sequences(lengths)
        types = [(np.arange(length) > length // 2).astype(np.int64) for length in lengths]
        embedded = network.embed(np.concatenate(rows), np.concatenate(types), layout)
        states = words.encode_embedded(embedded, layout)
        expected = {"last_hidden_state": states, "word_logits": words.word_logits(states)}
        if model.config.has_pooler:
            expected["pooler_output"] = words.pool(words.summaries(embedded, layout))
        found = run_padded(body, rows, types)
        for kind, folder in tasks.items():
            expected[kind] = network(kind, embedded, layout, np.arange(sum(lengths)))
            found[kind] = run_padded(folder, rows, types)["logits"]
        assert found.keys() == expected.keys()
        for output, values in found.items():
            values = values[layout.is_real] if values.ndim == 3 else values
            np.testing.assert_allclose(values, expected[output].numpy(), atol=1e-4, err_msg=output)


@pytest.mark.parametrize("family", ["roberta", "modernbert", "mobilebert", "deberta-v2"])
def test_int8_is_small_and_near_and_does_not_depend_on_the_batch(tmp_path, family):
    widths = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 2000}
    widths |= {"bottleneck_size": 128, "embedding_size": 64} if family == "mobilebert" else {}
    model = families.random_model(family, **widths)
    weights = {name: each / 4 if each.ndim == 2 else each for name, each in model.weights.items()}
    saved(tmp_path / "model", replace(model, weights=weights))
    whole, small = (exported(tmp_path / "model", tmp_path / str(each), int8=each) for each in (False, True))
    assert (small / "model.onnx").stat().st_size <= 0.35 * (whole / "model.onnx").stat().st_size
    assert "MatMulInteger" in {node.op_type for node in onnx.load(small / "model.onnx").graph.node}
    served = load(small)
    exact, rounded = load(whole).encode(texts(20), normalize=True), served.encode(texts(20), normalize=True)
    assert 0.99 < (exact * rounded).sum(axis=1).min() < 1 - 1e-6
    alone = np.concatenate([served.encode([text], normalize=True) for text in texts(20)])
    assert np.abs(alone - rounded).max() < np.abs(exact - rounded).max() / 4


def test_a_dev_file_keeps_only_the_layer_that_int8_ruins_in_float(tmp_path, caplog):
    model = families.random_model("roberta")
    for weights in model.weights.values():  # each is then exact in int8, and so is little moved by it
        if weights.ndim == 2:
            weights[:] = 0.15 * np.sign(weights)
    # One huge neuron that nothing reads leaves the others of its layer no bits.
    model.weights[tensors.block(1).ffn_in.bias][0] = 1e4
    model.weights[tensors.block(1).ffn_out.weight][0] = 0
    saved(tmp_path / "model", model, "classification")
    found = load(tmp_path / "model", fused_ops=False).predict(texts(400))
    rows = [{"text": text, "label": each["label"]} for text, each in zip(texts(400), found, strict=True)]
    margins = [np.diff(sorted(each["scores"].values()))[-1] for each in found]
    dev = [rows[index] for index in np.argsort(margins)[100:]]  # any rounding may turn a near tie

    def accuracy(folder):
        return evaluate(EvaluateOptions(model=folder, file=dev))["eval_classification_acc"]

    assert accuracy(exported(tmp_path / "model", tmp_path / "blind", int8=True)) < 95
    with caplog.at_level(logging.INFO):
        careful = exported(tmp_path / "model", tmp_path / "careful", int8=True, dev=dev)
    assert "These stay in float: layer 1." in caplog.text and accuracy(careful) >= 99
    assert f"100.00 in float, {accuracy(careful):.2f} in int8" in caplog.text
    stored = onnx.load(careful / "model.onnx").graph.initializer
    in_int8 = {tensors.block_of(each.name) for each in stored if each.data_type == onnx.TensorProto.INT8}
    assert in_int8 == {None, 0, 2}


def test_a_graph_that_computes_something_else_is_not_written(tmp_path, monkeypatch):
    saved(tmp_path / "model", families.random_model("roberta"))
    monkeypatch.setattr("ernie_pt.jobs.export.onnx.attention.HIDDEN_KEY_BIAS", 0.0)
    with pytest.raises(InputError, match="The outputs of the ONNX graph differ"):
        exported(tmp_path / "model", tmp_path / "out")
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


def test_a_graph_over_the_limit_of_one_file_keeps_its_weights_beside_it(tmp_path, monkeypatch):
    saved(tmp_path / "model", families.random_model("roberta"))
    monkeypatch.setattr("ernie_pt.jobs.export.onnx.graph._LARGEST_FILE", 1000)
    sizes = []
    for in_int8 in (False, True):
        folder = exported(tmp_path / "model", tmp_path / str(in_int8), int8=in_int8)
        sizes.append((folder / "model.onnx.data").stat().st_size)
        assert load(folder).encode(["w1 w2"]).shape == (1, 32)
    assert sizes[1] < sizes[0] / 2


def test_the_commands_take_an_export_with_the_length_of_its_run(tmp_path):
    model = tmp_path / "model"
    saved(model, families.random_model("modernbert"))
    (model / "run.json").write_text(json.dumps({"format_version": 1, "options": {"max_seqlen": 8}}))
    out = exported(model, tmp_path / "out", logits=True)
    for pooling in ("auto", "first", "mean", "pooled", "tokens"):
        ours, served = (
            encode(EncodeOptions(model=each, texts=texts(9), pooling=pooling, fused_ops=False))
            for each in (model, out)
        )
        assert served.lengths.max() == 8 and served.truncated == ours.truncated > 0
        np.testing.assert_allclose(served.vectors, ours.vectors, atol=1e-4)
    ours, served = (
        fill_mask(FillMaskOptions(model=each, texts=["w1 [MASK] w2"]))[0] for each in (model, out)
    )
    assert_alike(*([vars(each) for each in result.masks[0]] for result in (served, ours)))
    with pytest.raises(InputError, match="is an ONNX export"):
        generate(GenerateOptions(model=out))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "hf", "int8": True}, "--int8 is only for --format onnx"),
        ({"dev": "dev.jsonl"}, "--dev shows what --int8 costs"),
        ({"int8": True, "labels": ["a"]}, "--labels describes the file of --dev"),
        ({"task": "colour", "logits": True}, "holds a task or the encoder"),
        ({"int8": True, "dev": [{"text": "w1", "label": "red"}]}, "--dev scores one task"),
        ({"int8": True, "task": "colour", "dev": [{"text": "w1", "label": "black"}]}, "black"),
    ],
)
def test_options_that_do_not_go_together_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        export(ExportOptions(model=STORED / "tuned-v1", out=tmp_path / "out", **{"format": "onnx"} | options))
    assert not list(tmp_path.iterdir())


def test_an_export_refuses_the_uses_that_it_lacks_and_numbered_labels_follow_their_flag(tmp_path):
    saved(tmp_path / "model", families.random_model("roberta"), "classification")
    served = load(exported(tmp_path / "model", tmp_path / "task"))
    with pytest.raises(InputError, match="gives vectors with --pooling"):
        served.encode(["w1"])
    with pytest.raises(InputError, match="made with --logits"):
        served.fill_mask("[MASK]")
    with pytest.raises(InputError, match="has no task head"):
        load(exported(tmp_path / "model", tmp_path / "body", pooling="mean")).predict(["w1"])
    order, found = ["c", "A", "b"], served.predict(texts(60))
    numbers = ["cab".index(each["label"]) for each in found]
    dev = write_rows(
        tmp_path / "dev.jsonl", [{"text": t, "label": n} for t, n in zip(texts(60), numbers, strict=True)]
    )
    scores = evaluate(EvaluateOptions(model=tmp_path / "task", file=dev, labels=order))
    assert len(set(numbers)) > 1 and scores["eval_classification_acc"] == 100


def test_the_stored_format_1_gives_its_models_predictions():
    expected = load(STORED / "tuned-v1", "colour", fused_ops=False).predict(["w1 red", "blue w3 w4"])
    assert_alike(load(STORED / "onnx-1").predict(["w1 red", "blue w3 w4"]), expected)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.onnx", lambda data: data[:500], "model.onnx is damaged"),
        ("model.onnx", lambda data: b"", "model.onnx is damaged"),
        ("model.onnx", None, "model.onnx is missing"),
        ("ernie_onnx.json", lambda data: data.replace(b'version": 1', b'version": 2', 1), "Upgrade ernie-pt"),
        ("ernie_onnx.json", lambda data: data.replace(b'"logits"', b"[]"), "outputs must list"),
        (
            "ernie_onnx.json",
            lambda data: re.sub(rb'(max_seqlen": )\w+', rb'\1"8"', data),
            "max_seqlen cannot",
        ),
    ],
)
def test_a_damaged_export_names_its_file(tmp_path, name, change, message):
    path = shutil.copytree(STORED / "onnx-1", tmp_path / "copy") / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        load(path.parent)

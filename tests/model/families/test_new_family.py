"""One module and one table entry take a family from its own folder through training and back out."""

import json

import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

from ernie_pt import (
    ErnieModel,
    ErnieModelForPretraining,
    ErnieTokenizer,
    ExportOptions,
    InputError,
    export,
    pretrain,
)
from ernie_pt.model.families.table import FAMILIES
from ernie_pt.model.formats import read_model
from tests.model.families import heron
from tests.support import GOLDEN
from tests.support.model_folders import assert_identical
from tests.support.pretraining import options, write_shard

SETTINGS = {"architectures": ["HeronForMaskedLM"], "model_type": "heron"}
SETTINGS |= {"words": 213, "width": 16, "depth": 2, "heads": 2, "inner": 24, "reach": 32}
IDS = np.random.default_rng(1).integers(5, 200, 11)


@pytest.fixture(autouse=True)
def known(monkeypatch):
    monkeypatch.setitem(FAMILIES, "heron", heron.FAMILY)


@pytest.fixture
def foreign(tmp_path):
    layers = {"heron.first_norm": (16,), "guess.dense": (16, 16), "guess.norm": (16,)}
    block = {"qkv": (48, 16), "mix": (16, 16), "up": (24, 16), "down": (16, 24)}
    block |= {"mix_norm": (16,), "down_norm": (16,)}
    layers |= {f"heron.stack.{index}.{part}": shape for index in range(2) for part, shape in block.items()}
    shapes = {"heron.words": (213, 16), "heron.places": (32, 16), "guess.bias": (213,)}
    for path, shape in layers.items():
        shapes |= {f"{path}.weight": shape, f"{path}.bias": shape[:1]}
    random, folder = np.random.default_rng(0), tmp_path / "foreign"
    ErnieTokenizer.from_pretrained(GOLDEN / "vocab.txt").save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(SETTINGS))
    tensors = {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


def their_logits(folder):
    """Run the family's own definition on its own file."""
    w = load_file(folder / "model.safetensors")

    def dense(x, path):
        return x @ w[f"{path}.weight"].T + w[f"{path}.bias"]

    def norm(x, path):
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return scaled * w[f"{path}.weight"] + w[f"{path}.bias"]

    x = norm(w["heron.words"][IDS].astype(float) + w["heron.places"][: len(IDS)], "heron.first_norm")
    for path in ("heron.stack.0", "heron.stack.1"):
        q, k, v = dense(x, f"{path}.qkv").reshape(len(IDS), 3, 2, 8).transpose(1, 2, 0, 3)
        mixed = np.hstack(softmax(q @ k.transpose(0, 2, 1) / np.sqrt(8), axis=-1) @ v)
        x = norm(x + dense(mixed, f"{path}.mix"), f"{path}.mix_norm")
        x = norm(x + dense(dense(x, f"{path}.up").clip(0), f"{path}.down"), f"{path}.down_norm")
    return norm(dense(x, "guess.dense").clip(0), "guess.norm") @ w["heron.words"].T + w["guess.bias"]


def our_logits(folder):
    model = ErnieModelForPretraining.from_pretrained(folder)
    model.eval()
    return model.word_logits(ErnieModel.forward(model, paddle.to_tensor(IDS[None]))[1]).numpy()[0]


def exported(model, out, target="hf"):
    notes = export(ExportOptions(model=model, format=target, out=out))
    assert not [note for note in notes if "differ by" in note]
    return json.loads((out / "config.json").read_text())


def test_it_is_read_trained_saved_and_exported_as_itself(foreign, tmp_path):
    np.testing.assert_allclose(our_logits(foreign), their_logits(foreign), atol=1e-4)
    run, out = tmp_path / "run", tmp_path / "out"
    shard = write_shard(tmp_path / "shard.gz")
    pretrain(options(shard, run, from_pretrained=str(foreign), pair_task="none", lr=3e-2, fused_ops=False))
    assert json.loads((run / "ernie_config.json").read_text())["ernie_pt"]["family"] == "heron"
    assert ErnieModel.from_pretrained(run).config.family == "heron"
    assert np.abs(read_model(run).weights["sent_emb.weight"]).max() > 0.01  # so the export has to fold it in
    assert np.abs(our_logits(run) - our_logits(foreign)).max() > 0.1
    assert exported(run, out) == SETTINGS
    np.testing.assert_allclose(their_logits(out), our_logits(run), atol=1e-4)


def test_in_and_out_again_is_bit_identical(foreign, tmp_path):
    exported(foreign, tmp_path / "out")
    assert_identical(*(load_file(folder / "model.safetensors") for folder in (tmp_path / "out", foreign)))


@pytest.mark.parametrize(
    ("target", "change"),
    [
        ("paddlenlp", {}),
        ("hf", {"hidden_act": "gelu"}),
        ("hf", {"layer_norm_eps": 1e-3}),
        ("hf", {"causal": True}),
        ("hf", {"has_pooler": True}),
    ],
)
def test_what_it_cannot_hold_leaves_as_another_family_that_computes_the_same(
    foreign, tmp_path, target, change
):
    changed = tmp_path / "changed"
    ErnieModelForPretraining.from_pretrained(foreign, **change).save_pretrained(changed)
    ErnieTokenizer.from_pretrained(foreign).save_pretrained(changed)
    assert exported(changed, tmp_path / "out", target)["model_type"] == "bert"
    np.testing.assert_allclose(our_logits(tmp_path / "out"), our_logits(changed), atol=1e-5)


def test_a_mistake_in_its_folder_is_told_in_its_own_names(foreign):
    (foreign / "config.json").write_text(json.dumps(SETTINGS | {"inner": 20}))
    with pytest.raises(InputError, match=r"heron\.stack\.0\.up\.weight has shape \[24, 16\].* \[20, 16\]"):
        read_model(foreign)

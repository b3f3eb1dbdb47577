"""`model-torch` was saved by PyTorch 2.13. Its values are multiples of 1/64, which bfloat16 holds exactly."""

import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from ernie_pt import InputError
from ernie_pt.model.formats import read_model
from tests.support import STORED
from tests.support.model_folders import assert_identical, copy_with

MODEL = STORED / "model-torch"
FILES = ("legacy.bin", "zip-bfloat16.bin", "bfloat16.safetensors")
TABLE, DECODER = "bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"


@pytest.fixture
def tensors():
    return load_file(MODEL / "model.safetensors")


def read_with(tmp_path, tensors, model=MODEL):
    save_file(tensors, tmp_path / "other.safetensors")
    return read_model(model, tmp_path / "other.safetensors").weights


def test_linear_layers_are_transposed_and_tables_are_not(tensors):
    stored = read_model(MODEL)
    assert np.array_equal(stored.weights["pooler.weight"], tensors["bert.pooler.dense.weight"].T)
    assert np.array_equal(stored.weights["word_emb.weight"], tensors[TABLE])
    assert stored.config.in_order_label == 0


@pytest.mark.parametrize("file", FILES)
def test_every_container_gives_the_same_weights(file):
    assert_identical(read_model(MODEL, MODEL / file).weights, read_model(MODEL).weights)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("kind", ["<f2", ">f4", "<f8"])
def test_numpy_pickles_of_any_protocol_type_and_order(tmp_path, protocol, kind):
    weights = read_model(MODEL).weights
    content = {name: np.asfortranarray(array.astype(kind)) for name, array in weights.items()}
    (tmp_path / "ckpt.bin").write_bytes(pickle.dumps(content | {"step": np.int64(3)}, protocol))
    assert_identical(read_model(MODEL, tmp_path / "ckpt.bin").weights, weights)


def test_old_names_and_a_table_stored_only_as_the_decoder(tmp_path, tensors):
    tensors[DECODER] = tensors.pop(TABLE)
    old = {
        n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): a
        for n, a in tensors.items()
    }
    assert_identical(read_with(tmp_path, old), read_model(MODEL).weights)


def test_shards(tmp_path, tensors):
    places = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == file}, tmp_path / file)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    assert_identical(read_model(MODEL, index).weights, read_model(MODEL).weights)
    (tmp_path / "part-1.safetensors").unlink()
    with pytest.raises(InputError, match=r"part-1\.safetensors: there is no such"):
        read_model(MODEL, index)
    index.write_text(json.dumps({"weight_map": {TABLE: "../part-0.safetensors"}}))
    with pytest.raises(InputError, match="in the same folder"):
        read_model(MODEL, index)


def test_an_untied_decoder_is_never_taken_for_a_tied_one(tmp_path, tensors, caplog):
    tensors[DECODER] = tensors[TABLE] + 1
    assert not [name for name in read_with(tmp_path, tensors) if name.startswith("mlm")]
    assert "does not use the word table" in caplog.text
    with pytest.raises(InputError, match="tie_word_embeddings is false"):
        read_with(tmp_path, tensors, copy_with(MODEL, tmp_path / "m", tie_word_embeddings=False))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.full((6, 4), np.nan, np.float32), "holds NaN"),
        (np.zeros((6, 4), np.int8), "is not float32"),
        (np.zeros((4, 6), np.float32), r"has shape \[4, 6\], but the config calls for \[6, 4\]"),
    ],
)
def test_a_bad_tensor_is_named_as_the_file_names_it(tmp_path, tensors, array, message):
    name = "bert.encoder.layer.0.intermediate.dense.weight"
    with pytest.raises(InputError, match=f"{name} {message}"):
        read_with(tmp_path, tensors | {name: array})


@pytest.mark.parametrize(
    "settings",
    [
        {"model_type": "gpt2"},
        {"position_embedding_type": "relative_key"},
        {"add_cross_attention": True},
        {"hidden_act": "silu"},
        {"pruned_heads": {"0": [1]}},
        {"num_hidden_groups": 2, "num_hidden_layers": 4, "model_type": "albert"},
        {"inner_group_num": 2, "model_type": "albert"},
    ],
)
def test_maths_that_we_lack_is_refused_by_name(tmp_path, settings):
    with pytest.raises(InputError, match=f"config.json: {next(iter(settings))} is "):
        read_model(copy_with(MODEL, tmp_path / "m", **settings))


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pickle_runs_no_code(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file, content = tmp_path / "weights.bin", pickle.dumps({"a": MakesFolder()})
    file.write_bytes(content)
    if zipped:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("archive/data.pkl", content)
    with pytest.raises(InputError, match=r"would run '\w+\.mkdir'"):
        read_model(MODEL, file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (b"<html>Sign in</html>", "no weights file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (pickle.dumps({"a": np.array([None])}), "not a plain number type"),
        (b"\x80\x04\x8e" + (1 << 60).to_bytes(8, "little"), "cut short"),
    ],
)
def test_other_files_are_explained(tmp_path, content, message):
    (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_model(MODEL, tmp_path / "weights.bin")


@pytest.mark.parametrize("file", FILES)
def test_a_truncated_file_is_always_refused(tmp_path, file):
    content = (MODEL / file).read_bytes()
    for length in [*range(0, len(content), 211), len(content) - 1]:
        (tmp_path / file).write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            read_model(MODEL, tmp_path / file)

"""What needs no peer. tests/interop compares every pooling with sentence-transformers' own."""

import json

import numpy as np
import pytest

from ernie_pt import EncodeOptions, ExportOptions, InputError, encode, export
from tests.support.tiny_models import TOKENIZER, padded_call, save_model

TEXTS = ["red cat sits", "dog", "blue bird sings here now . cat runs there"]
MODEL_FILE, ENCODER_FILE = "config_sentence_transformers.json", "sentence_bert_config.json"


def chain(*kinds):
    return [
        {"path": f"{index}_{kind}" if index else "", "type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(kinds)
    ]


def save_sentence_model(folder, changes=None):
    network = save_model(folder)
    files = {
        "modules.json": chain("Transformer", "Pooling", "Normalize"),
        "1_Pooling/config.json": {"pooling_mode_max_tokens": True, "include_prompt": False},
        ENCODER_FILE: {"max_seq_length": 8},
        MODEL_FILE: {"prompts": {"query": "green ", "passage": "now now "}, "default_prompt_name": "query"},
    }
    for name, content in (files | (changes or {})).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return network


def vectors(folder, **options):
    return encode(EncodeOptions(model=folder, texts=TEXTS, fused_ops=False, **options)).vectors


def states(network, prompt="", length=24):
    rows = [TOKENIZER.encode(prompt + text, truncate_to=length - 2)[0] for text in TEXTS]
    return [padded_call(network, row)[1].numpy() for row in rows]


def unit(rows):
    return np.array(rows) / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("options", "prompt", "length"),
    [
        ({}, "green ", 8),
        ({"prompt_name": "passage"}, "now now ", 8),
        ({"prompt": "", "max_seqlen": 20}, "", 20),
    ],
)
def test_the_folder_gives_pooling_normalisation_prompt_and_length(tmp_path, options, prompt, length):
    network = save_sentence_model(tmp_path)
    start = 1 + len(prompt.split()) if prompt else 0
    expected = unit([each[start:].max(axis=0) for each in states(network, prompt, length)])
    np.testing.assert_allclose(vectors(tmp_path, **options), expected, atol=1e-5)


def test_a_named_pooling_sets_the_modules_aside(tmp_path):
    network = save_sentence_model(tmp_path, {"modules.json": chain("Transformer", "Pooling", "LSTM")})
    own = states(network)
    np.testing.assert_allclose(vectors(tmp_path, pooling="mean"), [s.mean(axis=0) for s in own], atol=1e-4)
    found = vectors(tmp_path, pooling="first", normalize=True, prompt_name="query")
    np.testing.assert_allclose(found, unit([each[0] for each in states(network, "green ")]), atol=1e-5)


def test_an_export_keeps_the_modules_or_says_that_it_does_not(tmp_path):
    save_sentence_model(tmp_path / "in", {"1_Pooling/config.json": {"pooling_mode": ["mean", "cls"]}})
    assert not export(
        ExportOptions(model=tmp_path / "in", format="sentence-transformers", out=tmp_path / "a")
    )
    found = vectors(tmp_path / "a", out=tmp_path / "v.npy")
    assert found.shape == (3, 64) and np.array_equal(found, vectors(tmp_path / "in"))
    (note,) = export(ExportOptions(model=tmp_path / "in", format="hf", out=tmp_path / "b"))
    assert "--format onnx or sentence-transformers keeps them" in note
    with pytest.raises(InputError, match="--normalize is only for --format onnx or sentence-transformers"):
        export(ExportOptions(model=tmp_path / "in", format="hf", out=tmp_path / "c", normalize=True))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"modules.json": chain("Transformer", "Pooling", "LSTM")}, {}, "'LSTM'.*--pooling mean"),
        ({"modules.json": [*chain("Transformer"), {"path": "1", "type": "my.Pooling"}]}, {}, "my.Pooling"),
        ({"modules.json": {"type": 1}}, {}, "expected a JSON list"),
        ({"1_Pooling/config.json": {"pooling_mode": "median"}}, {}, "median"),
        ({"2_Normalize/config.json": {"module_input_name": "token_embeddings"}}, {}, "module_input_name"),
        ({ENCODER_FILE: {"max_seq_length": "long"}}, {}, "max_seq_length cannot be"),
        ({ENCODER_FILE: {"transformer_task": "fill-mask"}}, {}, "transformer_task"),
        ({MODEL_FILE: {"default_prompt_name": "query"}}, {}, "not one of its prompts"),
        ({}, {"prompt_name": "title"}, r"no prompt called 'title'. It has \['query', 'passage'\]"),
        ({}, {"prompt": "red " * 6}, "no room for text"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, changes, options, message):
    save_sentence_model(tmp_path, changes)
    with pytest.raises(InputError, match=message):
        vectors(tmp_path, **options)

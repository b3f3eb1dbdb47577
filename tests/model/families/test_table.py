"""Which family a model is stored with, and which it is exported as."""

import json

import pytest

from ernie_pt import ExportOptions, InputError, export
from ernie_pt.model.formats import read_model
from tests.support import STORED
from tests.support.model_folders import copy_with, save_random


def exported_as(model, out, peer):
    export(ExportOptions(model=model, format=peer, out=out))
    return json.loads((out / "config.json").read_text())["model_type"]


@pytest.mark.parametrize(
    ("settings", "in_transformers", "in_paddlenlp"),
    [
        ({}, "bert", "ernie"),
        ({"layer_norm_eps": 1e-5}, "bert", "bert"),
        ({"task_type_vocab_size": 2}, "ernie", "ernie"),
        ({"embedding_size": 8, "task_type_vocab_size": 2}, "albert", "albert"),
        ({"pre_norm": True}, "roberta-prelayernorm", None),
        ({"family": "bert"}, "bert", "bert"),
        ({"family": "ernie"}, "ernie", "ernie"),
        ({"family": "ernie", "causal": True}, "ernie", None),
        ({"family": "ernie", "layer_norm_eps": 1e-5}, "ernie", "bert"),
        ({"family": "bert", "task_type_vocab_size": 2, "layer_norm_eps": 1e-5}, "ernie", "ernie"),
        ({"family": "bert", "embedding_size": 8}, "albert", "albert"),
        ({"family": "albert"}, "bert", "ernie"),
        ({"family": "roberta-prelayernorm"}, "bert", "ernie"),
    ],
)
def test_a_model_leaves_as_its_own_family_if_that_holds_it(tmp_path, settings, in_transformers, in_paddlenlp):
    model = save_random(tmp_path / "model", **settings)
    assert exported_as(model, tmp_path / "hf", "hf") == in_transformers
    if in_paddlenlp:
        assert exported_as(model, tmp_path / "paddlenlp", "paddlenlp") == in_paddlenlp


def test_the_family_outlasts_our_own_layout(tmp_path):
    exported_as(save_random(tmp_path / "model"), tmp_path / "theirs", "paddlenlp")
    export(ExportOptions(model=tmp_path / "theirs", format="ernie", out=tmp_path / "ours"))
    assert exported_as(tmp_path / "ours", tmp_path / "hf", "hf") == "ernie"


@pytest.mark.parametrize(
    ("sample", "model_type", "family"),
    [
        ("model-torch", "bert", "bert"),
        ("model-torch", None, None),
        ("model-v1", None, None),
        ("model-v1", "ernie", "ernie"),
        ("model-v1", ["ernie"], None),
        ("model-v2", "ernie", "albert"),
    ],
)
def test_a_folder_without_our_key_has_the_family_of_its_model_type(tmp_path, sample, model_type, family):
    folder = copy_with(STORED / sample, tmp_path / "model", model_type=model_type)
    assert read_model(folder).config.family == family


def test_a_model_of_an_unknown_family_opens_but_is_not_passed_off_as_another(tmp_path):
    model = save_random(tmp_path / "model", family="later")
    assert read_model(model).config.family == "later"
    with pytest.raises(InputError, match="family is 'later', but ernie-pt knows only bert"):
        exported_as(model, tmp_path / "out", "hf")

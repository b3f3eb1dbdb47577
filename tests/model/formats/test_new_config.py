import json
from dataclasses import asdict, replace

import pytest

from ernie_pt import ErnieConfig, InputError
from ernie_pt.model.formats import read_model, read_new_config
from tests.support import GOLDEN, STORED

SHAPE = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}


def read(tmp_path, settings, encoding="utf-8"):
    (tmp_path / "shape.json").write_text(json.dumps(settings), encoding)
    return read_new_config(tmp_path / "shape.json", 99)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_shape_is_enough(tmp_path, encoding):
    assert read(tmp_path, SHAPE, encoding) == ErnieConfig(vocab_size=99, **SHAPE)


def test_every_field_can_be_given_and_our_own_file_can_be_reused(tmp_path):
    config = read_model(STORED / "model-v1").config
    assert read(tmp_path, asdict(config)) == config
    assert read_new_config(STORED / "model-v1" / "ernie_config.json", 99) == config


def test_upstreams_file_gets_the_epsilon_of_a_new_model():
    expected = replace(read_model(GOLDEN / "model").config, layer_norm_eps=1e-12)
    assert read_new_config(GOLDEN / "model" / "ernie_config.json", 99) == expected


def test_a_hugging_face_file(tmp_path):
    config = read(tmp_path, {**SHAPE, "model_type": "albert", "classifier_dropout_prob": 0.1, "gap_size": 0})
    assert (config.embedding_size, config.share_layers, config.hidden_act) == (128, True, "gelu_tanh")
    assert config.family == "albert"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prenorm": True}, "no setting 'prenorm'. Did you mean pre_norm"),
        ({"zzz": 1}, "no setting 'zzz'. Known: vocab_size"),
        ({"model_type": "bert", "intermediate_sise": 8}, "Did you mean intermediate_size"),
        ({"model_type": "bert", "pre_norm": True}, "pre_norm has no meaning beside model_type"),
        ({"model_type": "bert", "embedding_size": 8}, "embedding_size has no meaning beside model_type"),
        ({"hidden_size": None}, "does not give hidden_size"),
        ({"hidden_size": 10**7}, "parameters; the limit"),
        ({"family": "brt"}, "family is 'brt', but ernie-pt knows only bert"),
        ({"rel_pos_size": 32}, "rel_pos_size"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=f"shape.json: .*{message}"):
        read(tmp_path, SHAPE | settings)


def test_broken_json_names_the_line(tmp_path):
    (tmp_path / "shape.json").write_text('{\n"hidden_size": 64\n"x": 1}')
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        read_new_config(tmp_path / "shape.json", 99)

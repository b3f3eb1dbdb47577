"""A setting that asks for maths that we lack is refused by name, before any weights are read."""

import json

import pytest

from ernie_pt import ErnieConfig, InputError
from ernie_pt.model.formats import read_model, read_new_config
from ernie_pt.model.formats.convert import for_peer
from ernie_pt.model.tensors import all_shapes
from tests.support.families import SETTINGS, SHAPE, random_model


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("roberta", "hidden_act", "relu"),
        ("mpnet", "relative_attention_num_buckets", 64),
        ("mpnet", "pad_token_id", 0),
        ("modernbert", "mlp_bias", True),
        ("modernbert", "decoder_bias", False),
        ("modernbert", "rope_scaling", {"rope_type": "yarn"}),
        ("modernbert", "rope_parameters", {"full_attention": 3}),
        ("modernbert", "layer_types", ["full_attention"]),
        ("modernbert", "local_attention", "wide"),
        ("modernbert", "classifier_activation", "silu"),
        ("mobilebert", "normalization_type", "layer_norm"),
        ("mobilebert", "use_bottleneck_attention", True),
        ("deberta-v2", "share_att_key", False),
        ("deberta-v2", "relative_attention", None),
        ("deberta-v2", "pos_att_type", "c2p"),
        ("deberta-v2", "conv_act", "tanh"),
        ("deberta-v2", "embedding_size", 8),
    ],
)
def test_a_peers_config(tmp_path, family, key, value):
    settings = for_peer(random_model(family), "hf").settings | {key: value}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match=rf"config\.json: {key} "):
        read_model(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"skip_first_norm": True},
        {"local_layers": [1]},
        {"local_layers": [3], "attention_window": 4},
        {"rope_theta": 0.5},
        {"rope_theta": 100, "query_hidden_size_per_head": 3},
        {"causal": True, "conv_kernel_size": 3},
        {"conv_kernel_size": 2},
        {"num_feedforward_networks": 2},
        {"embedding_size": 32, "bottleneck_size": 16},
        {"disentangled_reach": 3, "disentangled_span": 8},
        {"pooler_input": "mean"},
        {"pooler_act": "silu"},
    ],
)
def test_our_own_config(settings):
    with pytest.raises(InputError, match=rf"^{next(iter(settings))} "):
        ErnieConfig(**SHAPE | settings)


@pytest.mark.parametrize("family", SETTINGS)
def test_a_peers_own_keys_are_not_taken_for_misspellings_in_the_shape_of_a_new_model(tmp_path, family):
    model = random_model(family)
    (tmp_path / "config.json").write_text(json.dumps(for_peer(model, "hf").settings | {"pool_act": "tanh"}))
    assert all_shapes(read_new_config(tmp_path / "config.json", 213)) == all_shapes(model.config)

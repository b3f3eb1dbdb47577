"""A cut model against its teacher with the same units switched off."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ernie_pt import ErnieConfig, ErnieModel, InputError
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.cutting import Importance, choose_layers, cut, layer_goals, smaller_shape
from ernie_pt.model.flops import encoder_flops
from ernie_pt.model.nn.importance import measure_importance
from ernie_pt.model.surgery import with_all_heads
from ernie_pt.model.tensors import all_shapes, block
from tests.support.families import SETTINGS, random_model

LENGTHS = np.array([9, 14, 5])
IDS = np.random.default_rng(0).integers(5, 30, LENGTHS.sum())
BATCH = SimpleNamespace(token_ids=IDS, type_ids=np.zeros_like(IDS), lengths=LENGTHS)


def network(model):
    built = ErnieModel(model.config, weights=model.weights, seed=0)
    built.eval()
    return built


def states(model):
    return network(model).encode(IDS, BATCH.type_ids, Sequences(LENGTHS)).numpy()


def importance_of(model):
    built = network(model)
    return measure_importance(built, [BATCH], lambda _, x, rows: built.encode_embedded(x, rows), 0)


def halved(config):
    widths = {
        "query_hidden_size_per_head": config.key_width,
        "value_hidden_size_per_head": config.value_width,
    }
    heads, neurons = config.num_attention_heads // 2, config.ffn_width // 2
    return replace(config, num_attention_heads=heads, intermediate_size=neurons, **widths)


@pytest.mark.parametrize("family", sorted({*SETTINGS, "shared"} - {"mobilebert"}))
def test_units_that_change_nothing_are_found_and_cut(family):
    model = random_model("roberta", share_layers=True) if family == "shared" else random_model(family)
    config, random = model.config, np.random.default_rng(1)
    heads = config.num_attention_heads
    idle_heads = random.permutation(heads)[: heads // 2]
    for index in range(config.block_count):
        own = block(index)
        idle_heads = idle_heads if config.rel_pos_size else random.permutation(heads)[: heads // 2]
        # Without their inputs they give a constant, which the cut must move into the next bias.
        model.weights[own.value.weight].reshape(config.hidden_size, heads, -1)[:, idle_heads] = 0
        idle = random.permutation(config.ffn_width)[: config.ffn_width // 2]
        model.weights[own.ffn_in.weight][:, idle] = 0
    small = cut(model, halved(config), range(config.num_hidden_layers), importance_of(model))
    assert {name: each.shape for name, each in small.weights.items()} == all_shapes(small.config)
    np.testing.assert_allclose(states(small), states(model), atol=2e-5)
    filled = with_all_heads(small)
    assert filled.config.num_attention_heads == heads
    np.testing.assert_allclose(states(filled), states(model), atol=2e-5)


def test_a_layer_that_changes_nothing_is_the_one_to_go():
    model = random_model("modernbert", num_hidden_layers=4)
    for name in (block(2).attention_out.weight, block(2).ffn_out.weight):
        model.weights[name][:] = 0
    importance = importance_of(model)
    layers = choose_layers(importance.layers, 3)
    assert layers == [0, 1, 3] and layer_goals(layers, 4) == [0, 2, 3]
    small = cut(model, replace(model.config, num_hidden_layers=3, local_layers=()), layers, importance)
    assert small.config.local_layers == (1,)
    np.testing.assert_allclose(states(small), states(model), atol=2e-5)


@pytest.mark.parametrize("preset", ["base", "mini", "modern-base"])
@pytest.mark.parametrize("speedup", [1, 1.3, 2, 5, 12, 20])
def test_the_shape_has_the_flops_that_were_asked_for(preset, speedup):
    config = ErnieConfig.preset(preset, vocab_size=100)
    shape = smaller_shape(config, speedup, [32] * 4)
    assert speedup <= encoder_flops(config, [32] * 4) / encoder_flops(shape, [32] * 4) < 1.15 * speedup
    assert speedup > 1.3 or shape.num_attention_heads == config.num_attention_heads


def test_mobilebert_loses_only_layers():
    model = random_model("mobilebert", num_hidden_layers=4)
    shape = smaller_shape(model.config, 1.5, LENGTHS)
    small = cut(model, shape, choose_layers(importance_of(model).layers, 2), Importance.equal(model.config))
    assert small.config == shape == replace(model.config, num_hidden_layers=2)
    assert states(small).shape == states(model).shape


def test_a_speedup_out_of_reach_is_refused_with_the_limit():
    config = ErnieConfig.preset("tiny", vocab_size=100)
    with pytest.raises(InputError, match="cannot be cut by more than 5"):
        smaller_shape(config, 50, [16])
    assert smaller_shape(config, 5, [16]).num_hidden_layers == 1

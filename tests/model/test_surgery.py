from dataclasses import replace

import numpy as np
import paddle
import pytest

from ernie_pt import ErnieConfig, ErnieModel, ErnieModelForPretraining
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.surgery import with_first_layers, with_small_tables
from ernie_pt.model.tensors import all_shapes

CONFIG = ErnieConfig(vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2)


def random_weights(config, size):
    random = np.random.default_rng(0)
    shapes = all_shapes(config).items()
    return {name: random.normal(0, size, shape).astype(np.float32) for name, shape in shapes}


def outputs(config, weights):
    model = ErnieModelForPretraining(config, weights=weights)
    model.eval()
    ids = np.random.default_rng(1).integers(1, 50, (3, 9))
    pooled, states = ErnieModel.forward(model, paddle.to_tensor(ids), paddle.to_tensor(ids % 2))
    return [each.numpy() for each in (pooled, states, model.word_logits(states))]


@pytest.mark.parametrize(
    "change", [{}, {"task_type_vocab_size": 3}, {"embedding_size": 8}, {"pre_norm": True}]
)
@pytest.mark.parametrize("size", [0.05, 0.19, 3.0])
def test_the_tables_shrink_and_the_model_computes_the_same(change, size):
    config = replace(CONFIG, **change)
    weights = random_weights(config, size)
    small = with_small_tables(weights, config)
    assert 0.019 < small["word_emb.weight"].std() < 0.04
    for got, wanted in zip(outputs(config, small), outputs(config, weights), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6 * np.abs(wanted).max())
    np.testing.assert_equal(weights, random_weights(config, size))


@pytest.mark.parametrize("size, epsilon", [(0.03, 1e-12), (0.0, 1e-12), (0.19, 1e-5)])
def test_tables_stay_if_they_are_small_or_the_norm_would_notice(size, epsilon):
    config = replace(CONFIG, layer_norm_eps=epsilon)
    weights = random_weights(config, size)
    np.testing.assert_equal(with_small_tables(weights, config), random_weights(config, size))


@pytest.mark.parametrize("share_layers", [False, True])
def test_the_first_layers_give_the_states_that_the_whole_model_has_there(share_layers):
    config = replace(CONFIG, num_hidden_layers=3, share_layers=share_layers)
    whole = ErnieModel(config, weights=random_weights(config, 0.3))
    cut = with_first_layers(StoredModel(config, whole.weights(), None), 2)
    short, ids = ErnieModel.from_stored(cut), np.arange(1, 10)[None]
    whole.return_additional_info = True
    whole.eval()
    short.eval()
    np.testing.assert_allclose(short(ids)[1].numpy(), whole(ids)[2]["hiddens"][2].numpy(), atol=1e-5)
    assert cut.weights.keys() == short.weights().keys()

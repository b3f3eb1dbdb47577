import numpy as np
import pytest

from ernie_pt import ErnieConfig, ErnieModelForPretraining
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.init.weights import local_weights, normal_weights, why_not_local
from ernie_pt.model.nn.layout import Layout


def test_normal_weights_are_cut_at_two_deviations():
    weights = normal_weights({"a.weight": (300, 300), "ln.weight": (4,), "ln.bias": (4,)}, 0.02, seed=0)
    assert np.abs(weights["a.weight"]).max() <= 0.04
    assert weights["a.weight"].std() == pytest.approx(0.02 * 0.8796, rel=0.01)  # that of such a cut normal
    assert (weights["ln.weight"] == 1).all() and (weights["ln.bias"] == 0).all()


@pytest.mark.parametrize("causal, offsets", [(False, [-1, 1, -2, 2]), (True, [-1, -2, -1, -3])])
def test_each_local_head_starts_on_its_neighbour(causal, offsets):
    config = ErnieConfig.preset("mini", vocab_size=500, num_hidden_layers=1, causal=causal).with_dropout(0)
    model = ErnieModelForPretraining(config, weights=local_weights(config, np.ones(500, int), seed=0))
    rows, ids = Sequences([200]), np.random.default_rng(0).integers(0, 500, 200)
    _, qkv = next(model.encoder_stack.layers(model.embed(ids, ids * 0, rows.positions), Layout.flat(rows)))
    query, key, _ = qkv.numpy().reshape(200, 3, 4, 64).transpose(1, 2, 0, 3)
    favourites = (query @ key.transpose(0, 2, 1)).argmax(-1) - np.arange(200)
    assert (favourites[:, 3:-3] == np.array(offsets)[:, None]).all()


@pytest.mark.parametrize("free_summary", [False, True])
def test_only_a_free_summary_spreads_the_first_tokens_attention_over_the_row(free_summary):
    config = ErnieConfig.preset("tiny", vocab_size=500).with_dropout(0)
    weights = local_weights(config, np.ones(500, int), seed=0, free_summary=free_summary)
    model = ErnieModelForPretraining(config, weights=weights)
    rows, ids = Sequences([100]), np.random.default_rng(0).integers(0, 500, 100)
    for _, qkv in model.encoder_stack.layers(model.embed(ids, ids * 0, rows.positions), Layout.flat(rows)):
        query, key, _ = qkv.numpy().reshape(100, 3, 2, 64).transpose(1, 2, 0, 3)
        odds = np.exp(np.einsum("hw,htw->ht", query[:, 0], key) / 8)
        tokens_seen = odds.sum(-1) ** 2 / np.square(odds).sum(-1)
        assert (tokens_seen > 50).all() if free_summary else (tokens_seen < 5).all()


def test_what_the_local_layers_find_reaches_the_top_of_a_deep_model():
    config = ErnieConfig.preset("small", vocab_size=500, num_hidden_layers=24, intermediate_size=512)
    weights = local_weights(config, np.ones(500, int), seed=0)
    model = ErnieModelForPretraining(config.with_dropout(0), weights=weights)
    rows, ids = Sequences([30]), np.random.default_rng(0).integers(0, 500, 30)
    layers = model.encoder_stack.layers(model.embed(ids, ids * 0, rows.positions), Layout.flat(rows))
    _, found, *_, top = (states.numpy().ravel() for states, _ in layers)
    assert np.corrcoef(found, top)[0, 1] > 0.98


def test_a_shape_that_cannot_be_local_still_starts_at_the_word_frequencies():
    config = ErnieConfig.preset("tiny", vocab_size=4, embedding_size=16)
    assert "factorised" in why_not_local(config)
    bias = local_weights(config, np.array([5, 0, 1]), seed=0)["mlm_bias"]
    np.testing.assert_allclose(np.exp(bias), [0.6, 0.1, 0.2, 0.1], rtol=1e-6)

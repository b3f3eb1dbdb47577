import numpy as np
import pytest

from ernie_pt.model.nn.decoding import Context, draw
from tests.support.tiny_models import padded_call, save_model


@pytest.mark.parametrize("shape", [{}, {"pre_norm": True, "share_layers": True, "embedding_size": 8}])
@pytest.mark.parametrize("cache", [True, False])
def test_logits_are_those_of_the_tokens_in_view_as_the_view_slides(tmp_path, shape, cache):
    network = save_model(tmp_path, causal=True, **shape)
    context = Context(network, 1, [9, 10], room=4, cache=cache)
    views = [[9, 10], [9, 10, 11], [9, 10, 11, 12], [12, 13], [12, 13, 14], [12, 13, 14, 15], [15, 16]]
    for view in views:
        expected = network.word_logits(padded_call(network, [1, *view])[1]).numpy()[-1]
        np.testing.assert_allclose(context.next_logits(), expected, atol=1e-4)
        context.append(view[-1] + 1)


def test_the_cache_spares_the_earlier_tokens(tmp_path):
    network, lengths = save_model(tmp_path, causal=True), []
    network.word_emb.register_forward_pre_hook(lambda _, inputs: lengths.append(int(inputs[0].size)))
    context = Context(network, 1, [9, 10, 11], room=20, cache=True)
    for token in (12, 13, 14):
        context.next_logits()
        context.append(token)
    assert lengths == [4, 1, 1]


@pytest.mark.parametrize(
    ("temperature", "top_k", "weights"),
    [
        (1, None, [1, 4, 2, 3]),
        (0.5, 9, [1, 16, 4, 9]),
        (1, 2, [0, 4, 0, 3]),
        (0, None, [0, 1, 0, 0]),
        (1e-320, None, [0, 1, 0, 0]),
    ],
)
def test_draws_follow_the_tempered_distribution(temperature, top_k, weights):
    random, logits = np.random.default_rng(0), np.log([1, 4, 2, 3])
    counts = np.bincount([draw(logits, temperature, top_k, random) for _ in range(2000)], minlength=4)
    np.testing.assert_allclose(counts / 2000, np.array(weights) / sum(weights), atol=0.03)
    assert not counts[np.array(weights) == 0].any()

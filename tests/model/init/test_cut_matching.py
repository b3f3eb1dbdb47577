"""The heads that a cut is given, against the words that two segments really share."""

import numpy as np
import pytest

from ernie_pt import ErnieConfig, ErnieModel, ErnieModelForPretraining
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.init.cut_matching import takes_matching_head, with_matching_head
from ernie_pt.model.init.matching import MATCH_DIMENSION
from tests.support.families import SETTINGS, random_model

SHAPE = {"vocab_size": 500, "hidden_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4}
HALF, ROWS = 8, 45


@pytest.fixture(scope="module")
def rows():
    """Pairs whose second segment repeats from none to all of the first one's words."""
    random, ids = np.random.default_rng(0), []
    for row in range(ROWS):
        words, shared = random.choice(SHAPE["vocab_size"], 2 * HALF, replace=False), row % (HALF + 1)
        words[HALF : HALF + shared] = words[:shared]
        ids.append(np.concatenate([words[:HALF], random.permutation(words[HALF:])]))
    return np.array(ids)


def run(rows, rewrite):
    config = ErnieConfig(**SHAPE, max_position_embeddings=2 * HALF)
    weights = ErnieModel(config, seed=0).weights()
    model = ErnieModel(
        config, weights=with_matching_head(weights, config, [1, 0, 2], 0) if rewrite else weights
    )
    model.eval()
    layout = Sequences(np.full(ROWS, 2 * HALF))
    states = model.encode(rows.ravel(), np.tile(np.repeat([0, 1], HALF), ROWS), layout)
    return states.numpy(), model.pool(states[:: 2 * HALF]).numpy()


@pytest.mark.parametrize("rewrite", [True, False])
def test_the_last_states_mark_shared_words_and_the_pooler_counts_them(rows, rewrite):
    is_shared = np.array([[list(row).count(word) == 2 for word in row] for row in rows])
    states, pooled = run(rows, rewrite)
    assert (np.corrcoef(states[:, MATCH_DIMENSION], is_shared.ravel())[0, 1] > 0.8) == rewrite
    by_unit = np.corrcoef(pooled.T, is_shared.mean(axis=1))[-1, :-1]
    assert (np.median(abs(by_unit)) > 0.7) == rewrite


@pytest.mark.parametrize("family", SETTINGS)
def test_other_families_are_left_alone(family):
    assert not takes_matching_head(random_model(family).config)


@pytest.mark.parametrize(
    "settings", [{}, {"task_type_vocab_size": 3, "task_id": 2}, {"has_pair_head": False}]
)
def test_a_rewritten_model_has_the_same_tensors_and_leaves_its_source(settings):
    config = ErnieConfig(**SHAPE | {"hidden_size": 32} | settings)
    source = ErnieModelForPretraining(config, seed=0).weights()
    before = {name: array.copy() for name, array in source.items()}
    assert takes_matching_head(config)
    weights = with_matching_head(source, config, [0, 0, 0], 0)
    np.testing.assert_equal(source, before)
    assert {name: (each.shape, each.dtype) for name, each in weights.items()} == {
        name: (each.shape, each.dtype) for name, each in before.items()
    }

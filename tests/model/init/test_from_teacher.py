"""What a student of another width takes from its teacher's embeddings."""

import numpy as np
import pytest

from ernie_pt import ErnieConfig
from ernie_pt.model.formats import StoredModel
from ernie_pt.model.init.from_teacher import starting_weights
from ernie_pt.model.init.weights import POSITION_DIMENSIONS, local_weights

COUNTS = np.arange(200)


def shape(width):
    return ErnieConfig(vocab_size=200, hidden_size=width, num_hidden_layers=2, num_attention_heads=1)


@pytest.fixture(scope="module")
def teacher():
    """Its words differ along only 16 directions, so a narrower table can hold all their distances."""
    random = np.random.default_rng(0)
    words = (random.normal(size=(200, 16)) @ random.normal(size=(16, 96)) + 5).astype(np.float32)
    tables = {"word_emb.weight": words, "pos_emb.weight": words[:100] - words[100:]}
    return StoredModel(shape(96), tables, None)


def distances(table):
    return np.linalg.norm(table[:, None] - table, axis=-1)


def test_a_narrower_student_keeps_the_distances_between_words_and_its_own_position_code(teacher):
    weights, own = starting_weights(shape(64), teacher, COUNTS, True, 0), local_weights(shape(64), COUNTS, 0)
    code, words = np.split(weights.pop("word_emb.weight"), [POSITION_DIMENSIONS], axis=1)
    found, wanted = distances(words), distances(teacher.weights["word_emb.weight"])
    np.testing.assert_allclose(found / found.max(), wanted / wanted.max(), atol=1e-4)
    np.testing.assert_array_equal(code, own.pop("word_emb.weight")[:, :POSITION_DIMENSIONS])
    np.testing.assert_equal(weights, own)


@pytest.mark.parametrize("width, local", [(64, False), (24, True)], ids=["--init normal", "too narrow"])
def test_without_that_code_every_table_is_projected(teacher, width, local):
    weights = starting_weights(shape(width), teacher, COUNTS, local, 0)
    for name, table in teacher.weights.items():
        np.testing.assert_allclose(distances(weights[name][: len(table)]), distances(table), atol=1e-3)


def test_a_wider_student_keeps_its_own_start(teacher):
    weights = starting_weights(shape(128), teacher, COUNTS, True, 0)
    np.testing.assert_equal(weights, local_weights(shape(128), COUNTS, 0))

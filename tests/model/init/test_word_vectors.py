import numpy as np
import pytest

from ernie_pt.model.init.word_vectors import context_vectors


def test_words_of_one_class_get_like_vectors_and_rare_words_none():
    random = np.random.default_rng(0)
    classes = np.tile([0, 1, 2, 3], 3000)  # as if: article, noun, verb, adverb
    text = np.append(10 * classes + random.integers(10, size=len(classes)), [77] * 4)
    words, vectors = context_vectors(text, 8, random)
    assert sorted(words) == list(range(40))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)
    cosines, same = vectors @ vectors.T, words[:, None] // 10 == words // 10
    assert cosines[same].min() > cosines[~same].max() + 0.3


@pytest.mark.parametrize("text, kept", [([], 0), ([3] * 50, 0), (list(range(9)) * 20, 9)])
def test_a_text_that_says_little_gives_finite_vectors_or_none(text, kept):
    words, vectors = context_vectors(np.array(text, np.int32), 8, np.random.default_rng(0))
    assert vectors.shape == (len(words), 8) == (kept, 8) and np.isfinite(vectors).all()

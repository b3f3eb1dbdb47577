"""The sampled softmax against the whole one."""

import numpy as np
import paddle
import pytest
from scipy.special import logsumexp

from ernie_pt import ErnieConfig, ErnieModelForPretraining
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.objectives.sampled_words import WordSampler

WORDS = 300
RANDOM = np.random.default_rng(0)
FREQUENCIES = RANDOM.normal(size=WORDS).astype(np.float32)
STATES, TARGETS = RANDOM.normal(size=(40, 16)).astype(np.float32), RANDOM.integers(WORDS, size=40)


@pytest.fixture
def model():
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "initializer_range": 0.2}
    return ErnieModelForPretraining(
        ErnieConfig(vocab_size=WORDS, **shape), weights={"mlm_bias": FREQUENCIES}, seed=0
    )


def test_the_denominator_is_right_on_average_and_the_true_logit_always(model):
    whole, sampler, totals = (
        model.word_logits(paddle.to_tensor(STATES)).numpy(),
        WordSampler(FREQUENCIES, 32, 16, 0),
        [],
    )
    for step in range(400):
        sampler.draw(step)
        logits, labels, _ = sampler.scores(model, paddle.to_tensor(STATES), TARGETS)
        found = logits.numpy()
        np.testing.assert_allclose(found[range(40), labels.numpy()], whole[range(40), TARGETS], atol=1e-5)
        totals.append(np.exp(logsumexp(found, axis=1)))
    assert found.shape == (40, 48)
    np.testing.assert_allclose(np.mean(totals, axis=0), np.exp(logsumexp(whole, axis=1)), rtol=0.05)


def test_with_every_word_sampled_the_loss_and_gradients_are_the_whole_softmaxs(model, operators):
    states, results = paddle.to_tensor(STATES), []
    sampled = WordSampler(FREQUENCIES, WORDS - 2, 3, 0).scores(model, states, TARGETS)
    for logits, labels in (sampled[:2], (model.word_logits(states), paddle.to_tensor(TARGETS))):
        losses = ACTIVE.cross_entropy(logits, labels)
        losses.sum().backward()
        results.append(
            [
                losses.numpy(),
                *(each.grad.numpy() for each in (model.word_emb.weight, model.mlm_bias, model.mlm.weight)),
            ]
        )
        model.clear_gradients(False)
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize("words, columns", [(383, None), (384, 192)])
def test_only_a_vocabulary_of_twice_the_sample_is_sampled(model, words, columns):
    sampler = WordSampler.for_model(model.config, np.zeros(words, np.float32), 0)
    assert (sampler and len(sampler)) == columns

"""The side losses on Chinese words, on a made-up language whose words are known."""

from dataclasses import replace

import numpy as np
import paddle
import pytest
from scipy.special import log_softmax

from ernie_pt import pretrain
from ernie_pt.jobs.language.recipes import RECIPES
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.model.formats import read_model
from ernie_pt.model.tensors import all_shapes
from tests.support import launch
from tests.support.made_up_chinese import COUNT, FIRST, WORDS, write_inputs, write_vocabulary
from tests.support.pretraining import SCRIPT, assert_same_run, column, flags, options, write_shard
from tests.support.stream_checks import take

TERMS = ("place_loss", "vector_loss")


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def heads_and_batch(new, tmp_path_factory):
    run = plan_run(options(save_dir=tmp_path_factory.mktemp("run"), **new, bsz=400, max_seqlen=128))
    return run.stages[0].objective.whole_words, take(run.stages[0].stream, run.share, 1)[0].batches[0]


def words_by_token(batch):
    """Read the unmasked ids by the language's own rule, as each token's word and its place in it."""
    ids = batch.token_ids.copy()
    ids[batch.target_positions] = batch.target_ids
    found = []
    while len(found) < len(ids):
        first = ids[len(found)]
        word = WORDS[first - FIRST] if first >= FIRST else (first,)
        assert tuple(ids[len(found) :][: len(word)]) == word
        found += [(word, place) for place in range(len(word))]
    return found


def test_the_answers_are_those_of_the_language(heads_and_batch):
    heads, batch = heads_and_batch
    truth, questions = words_by_token(batch), heads.questions(batch)
    assert batch.starts_unit.tolist() == [place == 0 for _, place in truth]
    asked = [truth[each] for each in questions.reads[1:]]
    assert questions.places[1:].tolist() == [(n == 0) + 2 * (n == len(word) - 1) for word, n in asked]
    named = set(zip((word for word, _ in asked), questions.words[1:].tolist(), strict=True))
    assert len(named) == len(dict(named)) == len(set(dict(named).values())) == COUNT
    assert len(asked) / sum(word[0] >= FIRST for word, _ in truth) == pytest.approx(0.5, abs=0.02)
    assert set(questions.reads) & set(batch.target_positions)


def test_words_that_are_used_alike_get_like_vectors_and_a_rare_one_gets_none(heads_and_batch):
    heads, batch = heads_and_batch
    table = dict(zip(heads.hashes.numpy().tolist(), heads.vectors.numpy(), strict=True))
    truth, questions = words_by_token(batch), heads.questions(batch)
    is_odd = np.array([(truth[each][0][0] - FIRST) % 2 for each in questions.reads[1:200]])
    goals = np.stack([table[word] for word in questions.words[1:].tolist()])
    cosines, is_alike = goals[:199] @ goals[:199].T, is_odd[:, None] == is_odd
    assert cosines[is_alike].mean() > cosines[~is_alike].mean() + 0.05

    questions.words[1] += 1
    states = np.random.default_rng(0).standard_normal((len(questions.reads), 64), np.float32)
    sums = heads(paddle.to_tensor(states), questions)
    logits, vectors = (states[1:] @ each.weight.numpy() for each in (heads.place_head, heads.vector_head))
    places = -log_softmax(logits, axis=1)[np.arange(len(logits)), questions.places[1:]]
    gaps = np.square(vectors / np.sqrt(goals.shape[1]) - goals)[1:]
    assert [float(sums[term]) for term in TERMS] == pytest.approx([places.sum(), gaps.sum()], rel=1e-4)


def test_the_heads_learn_and_stay_out_of_the_saved_model(new, tmp_path):
    pretrain(options(save_dir=tmp_path, **new, max_steps=100, bsz=16, log_steps=10))
    assert column(tmp_path, "place_loss")[-1] < 0.8 * column(tmp_path, "place_loss")[0]
    assert column(tmp_path, "vector_loss")[-1] < 0.95  # the vectors have length 1, and a mean near 0
    saved = read_model(tmp_path)
    assert saved.weights.keys() == all_shapes(saved.config).keys()


@pytest.mark.parametrize("objective", ["mlm", "rtd"])
def test_a_resume_is_bit_identical(new, tmp_path, objective):
    same = new | {"objective": objective, "fused_ops": False}
    pretrain(options(save_dir=tmp_path / "whole", **same))
    for max_time in (0, None):
        pretrain(options(save_dir=tmp_path / "parts", max_time=max_time, **same))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert min(column(tmp_path / "parts", "vector_loss")) > 0.1


def test_two_ranks_go_on_from_one_process_and_follow_it(new, tmp_path):
    same = new | {"dropout": 0.0, "global_bsz": 7, "lr": 1e-3}
    pretrain(options(save_dir=tmp_path / "two", bsz=1, max_time=0, **same))
    launch(2, SCRIPT, *flags(save_dir=tmp_path / "two", bsz=1, **same), cwd=tmp_path)
    pretrain(options(save_dir=tmp_path / "one", bsz=7, **same))
    for name in (*TERMS, "grad_norm"):
        one, two = (column(tmp_path / run, name) for run in ("one", "two"))
        np.testing.assert_allclose(two, one, rtol=1e-3, err_msg=name)
        assert len(one) == 6


def test_a_run_that_began_without_the_losses_resumes_without_them(new, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        without = replace(RECIPES["transfer"], whole_words=False)
        patch.setattr("ernie_pt.jobs.language.run_recipe.FOR_NEW_MODELS", without)
        pretrain(options(save_dir=tmp_path, **new, max_time=0))
    assert pretrain(options(save_dir=tmp_path, **new)).finished
    assert column(tmp_path, "shared_loss") and not column(tmp_path, "place_loss")


@pytest.mark.parametrize("cause", ["other letters", "no word boundaries", "causal", "quick"])
def test_other_runs_have_no_such_losses(new, tmp_path, cause):
    changes = {
        "other letters": {"vocab": write_vocabulary(tmp_path / "vocab.txt", "가")},
        "no word boundaries": {"data": write_shard(tmp_path / "train.gz", highest_id=COUNT)},
        "causal": {"objective": "causal"},
        "quick": {"recipe": "quick"},
    }
    run = plan_run(options(save_dir=tmp_path / "run", **new | changes[cause]))
    assert run.stages[0].objective.terms(0).keys().isdisjoint(TERMS)

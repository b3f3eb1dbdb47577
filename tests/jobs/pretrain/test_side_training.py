"""Runs that train more than the model: the default recipe's side heads, and a generator."""

import json

import numpy as np
import paddle
import pytest
from scipy.special import softmax

from ernie_pt import DistillOptions, FillMaskOptions, InputError, fill_mask, pretrain
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.model.formats import read_model
from ernie_pt.model.tensors import all_shapes
from ernie_pt.objectives.replaced_tokens import draw_words
from ernie_pt.objectives.sampled_words import WordScores
from ernie_pt.runs import checkpoints
from tests.support import GOLDEN, launch
from tests.support.pretraining import SCRIPT, assert_same_run, column, flags, options, settings, write_shard
from tests.support.stream_checks import take

WORDS = 2000  # enough for a sampled softmax at this width
TERMS = {
    "mlm": ["mlm_loss", "shared_loss", "overlap_loss"],
    "rtd": ["mlm_loss", "shared_loss", "rtd_loss", "rtd_replaced"],
}


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    pieces = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(WORDS - 5)), "[UNK]"]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    (folder / "shape.json").write_text(
        json.dumps({"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 2})
    )
    data = write_shard(folder / "train.gz", documents=60, highest_id=24)
    files = {"vocab": str(folder / "vocab.txt"), "model": str(folder / "shape.json"), "eval_data": str(data)}
    return {"data": data, "from_pretrained": None, "eval_examples": 12, **files}


@pytest.mark.parametrize("objective", TERMS)
@pytest.mark.parametrize("pair_task", ["sop", "none"])
def test_a_resume_is_bit_identical(new, tmp_path, objective, pair_task):
    same = new | {"objective": objective, "pair_task": pair_task, "fused_ops": False}
    pretrain(options(save_dir=tmp_path / "whole", **same))
    for max_time in (0, 0, None):
        pretrain(options(save_dir=tmp_path / "parts", max_time=max_time, **same))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert all(len(column(tmp_path / "whole", term)) == 6 for term in TERMS[objective])


@pytest.mark.parametrize("objective, pair_task", [("mlm", "none"), ("rtd", "sop")])
def test_two_ranks_follow_one_process(new, tmp_path, objective, pair_task):
    same = new | {"objective": objective, "pair_task": pair_task, "dropout": 0.0, "global_bsz": 7, "lr": 1e-3}
    same["precision"] = "fp32"
    launch(2, SCRIPT, *flags(save_dir=tmp_path / "two", bsz=1, **same), cwd=tmp_path)
    pretrain(options(save_dir=tmp_path / "one", bsz=7, **same))
    for name in (*TERMS[objective], "grad_norm", "eval_mlm_loss"):
        one, two = (column(tmp_path / run, name) for run in ("one", "two"))
        np.testing.assert_allclose(two, one, rtol=1e-3, err_msg=name)
        assert one


def test_the_side_heads_learn_and_stay_out_of_the_saved_model(new, tmp_path):
    pretrain(options(save_dir=tmp_path, **new, max_steps=100, bsz=16, log_steps=10))
    for term in TERMS["mlm"]:
        assert column(tmp_path, term)[-1] < 0.8 * column(tmp_path, term)[0], term
    saved = read_model(tmp_path)
    assert (
        saved.weights.keys()
        == all_shapes(saved.config).keys()
        == paddle.load(str(tmp_path / "ckpt.bin")).keys()
    )
    assert "matching.row_head.weight" in checkpoints.newest_intact(tmp_path).weights()


def test_only_the_word_loss_moves_the_generators_tables(new, tmp_path):
    run = plan_run(options(save_dir=tmp_path, **new, objective="rtd"))
    objective, (batch,) = run.stages[0].objective, take(run.stages[0].stream, run.share, 1)[0].batches
    for term, moved in (("mlm_loss", "generator"), ("rtd_loss", "model")):
        objective.clear_gradients(False)
        objective(batch)[term].backward()
        tables = {
            path
            for path, each in objective.named_parameters()
            if each.grad is not None and "word_emb" in path
        }
        assert tables == {f"{moved}.word_emb.weight"}


def test_a_discriminator_learns_is_saved_whole_and_refuses_to_fill_masks(new, tmp_path):
    long = {"max_steps": 150, "bsz": 16, "log_steps": 25, "recipe": "plain", "lr": 2e-3}
    scores = pretrain(options(save_dir=tmp_path, **new, **long, objective="rtd")).metrics
    share = scores["eval_rtd_replaced"]
    assert 0 < share < 0.16 and scores["eval_rtd_loss"] < -share * np.log(share) - (1 - share) * np.log(
        1 - share
    )
    trained, saved = checkpoints.newest_intact(tmp_path).weights(), read_model(tmp_path)
    whole = trained["model.word_emb.weight"] + trained["generator.word_emb.weight"]
    np.testing.assert_array_equal(saved.weights["word_emb.weight"], whole)
    with pytest.raises(InputError, match="discriminator, trained by --objective rtd"):
        fill_mask(FillMaskOptions(model=str(tmp_path), texts=["w1 [MASK]"]))


def test_the_generators_words_follow_its_softmax():
    logits, count = np.array([1.0, -1e4, 0.0, 2.0], np.float32), 4000
    labels, true_words = paddle.full([count], 3, "int64"), paddle.full([count], 99, "int64")
    scores = WordScores(
        paddle.to_tensor(np.tile(logits, (count, 1))), labels, paddle.to_tensor([10, 11, 12, 0])
    )
    drawn = draw_words(
        scores, true_words, paddle.to_tensor((np.arange(count) + 0.5) / count, "float32")
    ).numpy()
    assert [(drawn == word).mean() for word in (10, 11, 12, 99)] == pytest.approx(softmax(logits), abs=1e-3)


def test_a_student_cannot_be_a_discriminator(new, tmp_path):
    with pytest.raises(InputError, match="rtd is for pretraining without a teacher"):
        DistillOptions(**settings(save_dir=tmp_path, **new, objective="rtd", teacher=str(GOLDEN / "model")))

"""Continuing a trained model: its warm-up, and its scores before and after."""

import json
import logging
import shutil

import numpy as np
import pytest

from ernie_pt import EvaluateOptions, InputError, evaluate, pretrain
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.model.formats import read_model
from propeller_data.shards.records import read_documents
from propeller_data.shards.writer import ShardWriter, pack_blocks
from tests.support import GOLDEN, STORED
from tests.support.model_folders import save_random
from tests.support.pretraining import assert_same_run, column, options, records, write_shard

UNSET = {"lr": None, "warmup_steps": None, "fused_ops": False}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_shard(folder / "train-0.gz")
    write_shard(folder / "valid-0.gz", documents=5, seed=1)
    return folder


@pytest.mark.parametrize("steps, warmup", [(50, 5), (9999, 999), (10_000, 10_000), (None, 10_000)])
def test_only_a_short_run_scales_upstreams_warm_up(data, tmp_path, caplog, steps, warmup):
    with caplog.at_level(logging.INFO):
        schedule = plan_run(options(data, tmp_path, max_steps=steps, **UNSET)).stages[0].schedule
    assert [schedule(step, 0) for step in (0, warmup - 1)] == pytest.approx([1e-4 / warmup, 1e-4])
    assert ("shorter than upstream's warm-up" in caplog.text) == (warmup != 10_000)


def test_a_lengthened_run_keeps_its_scaled_warm_up(data, tmp_path):
    pretrain(options(data, tmp_path, max_steps=40, max_time=0, **UNSET))
    pretrain(options(data, tmp_path, max_steps=20_000, max_time=0, **UNSET))
    assert column(tmp_path, "lr") == pytest.approx([0.25e-4, 0.5e-4])


def test_a_stored_run_that_set_no_rate_and_no_warm_up_keeps_upstreams(tmp_path):
    folder = shutil.copytree(STORED / "run-1-loaded", tmp_path / "run")
    expected = json.loads((folder / "expected_losses.json").read_text())
    for max_time in (0, None):  # the second resume is from a checkpoint of this release
        pretrain(options(GOLDEN / "shard.gz", folder, dropout=0.0, max_time=max_time, **UNSET))
    assert column(folder, "lr") == pytest.approx([1e-4 * step / 10_000 for step in range(1, 7)])
    np.testing.assert_allclose(column(folder, "loss"), expected, atol=1e-5)


def test_the_run_ends_with_the_loaded_models_scores_beside_its_own(data, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        after = pretrain(options(data, tmp_path, fused_ops=False)).metrics["eval_mlm_loss"]
    scoring = EvaluateOptions(model=str(GOLDEN / "model"), data_dir=str(data), max_seqlen=32, pair_task="sop")
    before = evaluate(scoring)["eval_mlm_loss"]
    assert records(tmp_path)[0]["step"] == 0 and column(tmp_path, "eval_mlm_loss") == pytest.approx(
        [before, after]
    )
    assert caplog.messages[-1].splitlines()[1].split() == ["eval_mlm_loss", f"{before:.4f}", f"{after:.4f}"]


def test_a_run_that_died_before_its_first_save_has_one_first_evaluation(data, tmp_path):
    pretrain(options(data, tmp_path / "whole", fused_ops=False))
    (tmp_path / "again").mkdir()
    shutil.copy(tmp_path / "whole" / "metrics.jsonl", tmp_path / "again")
    pretrain(options(data, tmp_path / "again", fused_ops=False))
    assert_same_run(tmp_path / "whole", tmp_path / "again")


def test_mostly_short_texts_are_told_which_pair_task_to_use(tmp_path, caplog):
    long = read_documents(write_shard(tmp_path / "long.gz", documents=12))
    short = read_documents(write_shard(tmp_path / "short.gz", documents=28, sentences=1))
    with ShardWriter(tmp_path / "reviews.gz") as writer:
        for block in pack_blocks([*long, *short]):
            writer.add(block)
    plan_run(options(tmp_path / "reviews.gz", tmp_path / "run"))
    assert "12 of 40 documents" in caplog.text and "train with --pair_task none" in caplog.text


def test_a_model_without_a_pair_head_has_no_pair_task_unless_one_is_given_or_was_begun(data, tmp_path):
    start = {"from_pretrained": str(save_random(tmp_path / "start", without=("pooler_heads",))), **UNSET}
    assert plan_run(options(data, tmp_path / "usual", **start)).options.pair_task == "none"
    pretrain(options(data, tmp_path / "run", pair_task="sop", max_time=0, **start))
    pretrain(options(data, tmp_path / "run", max_time=0, **start))
    assert len(column(tmp_path / "run", "pair_loss")) == 2


def test_a_pair_task_gives_a_family_without_a_pair_head_a_new_one_if_it_has_segments(data, tmp_path):
    def planned(name, **shape):
        start = str(save_random(tmp_path / name, has_pair_head=False, **shape))
        return plan_run(options(data, tmp_path / "run", from_pretrained=start, pair_task="sop"))

    assert "pooler_heads.0.nsp.weight" in planned("two").stages[0].parameters
    with pytest.raises(InputError, match=r"two segment types\. Use --pair_task none"):
        planned("one", type_vocab_size=1)


@pytest.mark.parametrize("asked, is_saved", [({}, False), ({"pair_task": "sop"}, True)])
def test_a_head_that_the_model_lacked_is_saved_only_if_it_was_trained(data, tmp_path, asked, is_saved):
    start = save_random(tmp_path / "start", without=("pooler",))
    settings = {"from_pretrained": str(start), "fused_ops": False, **asked}
    for steps in (1, 2):  # and after a resume
        pretrain(options(data, tmp_path / "run", **settings, max_steps=steps))
        saved = read_model(tmp_path / "run")
        assert (saved.has("pooler"), saved.has("pair head"), saved.has("MLM head")) == (
            is_saved,
            is_saved,
            True,
        )

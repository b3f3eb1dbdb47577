import json
import pickle
import shutil

import numpy as np
import pytest

from ernie_pt import ErnieModelForPretraining, ErnieTokenizer, InputError, pretrain
from ernie_pt.model.formats import read_model
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.prepare.build import BuildOptions, build_shards
from propeller_data.batch import Batch
from tests.support import GOLDEN
from tests.support.pretraining import (
    assert_close_runs,
    assert_same_run,
    column,
    options,
    records,
    write_shard,
)

NEW = {"from_pretrained": None, "model": "tiny", "vocab": str(GOLDEN / "vocab.txt")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_shard(folder / "train-0.gz", documents=200)
    write_shard(folder / "valid-0.gz", documents=20, seed=1)
    return folder


def test_a_run_leaves_a_model_folder_and_its_metrics(data, tmp_path):
    result = pretrain(options(data, tmp_path, max_steps=5, log_steps=2, eval_steps=3))
    assert [(each["step"], "loss" in each) for each in records(tmp_path)] == [
        *[(0, False), (2, True), (3, False), (4, True), (5, True), (5, False)]
    ]
    line = records(tmp_path)[1]
    assert line.keys() >= {"stage", "mlm_loss", "pair_loss", "lr", "grad_norm", "tokens", "tokens_per_s"}
    assert line["loss"] == pytest.approx(line["mlm_loss"] + line["pair_loss"])
    assert result.metrics.keys() >= {"eval_mlm_loss", "eval_mlm_accuracy", "eval_pair_accuracy"}
    trained, before = ErnieModelForPretraining.from_pretrained(tmp_path), read_model(GOLDEN / "model")
    assert trained.config == before.config and ErnieTokenizer.from_pretrained(tmp_path).rules == "ernie"
    left = pickle.loads((tmp_path / "ckpt.bin").read_bytes())
    for name, array in trained.weights().items():
        assert not np.array_equal(array, before.weights[name]) and np.array_equal(array, left[name]), name


def test_accumulation_workers_recompute_and_plain_operators_do_not_change_a_run(data, tmp_path):
    pretrain(options(data, tmp_path / "one", dropout=0.0))
    for index, change in enumerate(
        [{"bsz": 2, "accum_steps": 3}, {"bsz": 4, "global_bsz": 6}, {"fused_ops": False}]
    ):
        pretrain(options(data, tmp_path / str(index), dropout=0.0, **change))
        assert_close_runs(tmp_path / "one", tmp_path / str(index))
    pretrain(options(data, tmp_path / "workers", dropout=0.0, num_workers=2, recompute=True))
    assert_same_run(tmp_path / "one", tmp_path / "workers")


def test_the_local_start_leaves_the_plateau_before_the_normal_one(data, tmp_path):
    short = NEW | {"max_steps": 60, "bsz": 16, "lr": None, "warmup_steps": None, "pair_task": "none"}
    local, normal = (
        pretrain(options(data, tmp_path / each, **short, init=each)) for each in ("local", "normal")
    )
    assert local.metrics["eval_frequency_loss"] == pytest.approx(np.log(208), abs=0.1)
    assert local.metrics["eval_mask_loss"] < local.metrics["eval_frequency_loss"] - 1
    assert local.metrics["eval_mask_loss"] < normal.metrics["eval_mask_loss"] - 0.5
    assert json.loads((tmp_path / "local" / "run.json").read_text())["options"]["lr"] == 1e-3
    assert read_model(tmp_path / "local").config.layer_norm_eps == 1e-12


def test_text_alone_gives_a_model(tmp_path):
    text = {"data_dir": [], "text": GOLDEN / "input.txt", "vocab": None, "vocab_size": 300}
    assert pretrain(options(None, tmp_path, **NEW | text)).finished
    assert pretrain(options(None, tmp_path, **NEW | text, max_steps=8)).step == 8
    assert len(list(tmp_path.glob("shards-*"))) == 1
    assert "[UNK]" not in ErnieTokenizer.from_pretrained(tmp_path).tokenize("the lighthouse 灯塔")


def test_a_glob_that_the_shell_expanded_is_one_corpus(data, tmp_path):
    pretrain(options(data, tmp_path / "folder"))
    pretrain(options(None, tmp_path / "files", data_dir=sorted(data.glob("*.gz"))))
    assert_same_run(tmp_path / "folder", tmp_path / "files")


def test_each_corpus_of_a_mix_has_its_held_out_loss(data, tmp_path):
    other = tmp_path / "Other Text"
    other.mkdir()
    write_shard(other / "train-0.gz", highest_id=20)
    write_shard(other / "valid-0.gz", highest_id=20, seed=1)
    mix = {"data_dir": [data, other], "data_weights": [1, 9], "max_steps": 20}
    scores = pretrain(options(None, tmp_path / "run", **mix)).metrics
    each = [scores[f"eval_{data.name}_mlm_loss"], scores["eval_other_text_mlm_loss"]]
    assert each[1] < each[0] - 0.5 and scores["eval_mlm_loss"] == pytest.approx(np.mean(each))


def test_the_pair_weight_ramps_up(data, tmp_path):
    pretrain(options(data, tmp_path, max_steps=5, pair_weight=0.5, pair_warmup_steps=4))
    loss, words, pairs = (np.array(column(tmp_path, name)) for name in ("loss", "mlm_loss", "pair_loss"))
    assert (loss - words) / pairs == pytest.approx([0.125, 0.25, 0.375, 0.5, 0.5])


def test_the_best_model_is_kept_if_it_beats_the_threshold(data, tmp_path):
    unstable = {
        "lr": 0.3,
        "warmup_steps": 12,
        "max_steps": 12,
        "eval_steps": 1,
        "best_metric": "eval_mlm_loss",
    }
    pretrain(options(data, tmp_path / "run", **unstable))
    losses = column(tmp_path / "run", "eval_mlm_loss")[1:]  # the first is the loaded model's
    assert min(losses) < losses[-1]
    frozen = {"from_pretrained": str(tmp_path / "run" / "best"), "lr": 0, "max_steps": 1}
    again = pretrain(
        options(data, tmp_path / "again", **frozen, best_metric="eval_mlm_loss", best_threshold=1.0)
    )
    assert again.metrics["eval_mlm_loss"] == min(losses)
    assert not (tmp_path / "again" / "best").exists()


def test_documents_of_one_sentence_need_the_pair_task_off(tmp_path):
    shard = write_shard(tmp_path / "a.gz", documents=20, sentences=1)
    with pytest.raises(InputError, match="--pair_task"):
        pretrain(options(shard, tmp_path / "run"))
    assert not (tmp_path / "run").exists()
    pretrain(options(shard, tmp_path / "run", pair_task="none"))
    assert column(tmp_path / "run", "pair_loss") == []
    pooler = [read_model(folder).weights["pooler.weight"] for folder in (tmp_path / "run", GOLDEN / "model")]
    np.testing.assert_equal(*pooler)


def test_two_token_texts_at_batch_one_stay_finite(tmp_path):
    shard = write_shard(tmp_path / "a.gz", sentences=2, words=1)
    pretrain(options(shard, tmp_path / "run", bsz=1, max_steps=200, pair_task="none"))
    assert len(column(tmp_path / "run", "loss")) == 200 and column(tmp_path / "run", "skipped_steps")[-1] == 0
    assert all(np.isfinite(array).all() for array in read_model(tmp_path / "run").weights.values())


def test_a_batch_without_targets_adds_nothing(operators):
    model = ErnieModelForPretraining.from_pretrained(GOLDEN / "model")
    nothing = np.zeros(0, np.int64)
    batch = Batch(np.array([1, 9, 2]), np.zeros(3, np.int64), np.array([3]), nothing, nothing, np.array([-1]))
    sums = LanguageObjective(model, mask_id=3, pairs=True)(batch)
    assert sums["mlm_loss"].item() == sums["pair_loss"].item() == 0
    (sums["mlm_loss"] + sums["pair_loss"]).backward()
    assert all((each.grad.numpy() == 0).all() for each in model.parameters())


def test_a_vocabulary_or_an_id_beyond_the_table_is_refused_with_both_numbers(tmp_path):
    tokens = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *(f"w{index}" for index in range(115))]
    for size in (120, 100, 90):
        (tmp_path / f"{size}.txt").write_text("\n".join(tokens[:size]))
    shape = {"vocab_size": 100, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    (tmp_path / "shape.json").write_text(json.dumps(shape))

    def train(vocabulary, highest_id):
        shard = write_shard(tmp_path / f"up-to-{highest_id}.gz", highest_id=highest_id)
        files = {"model": str(tmp_path / "shape.json"), "vocab": str(tmp_path / f"{vocabulary}.txt")}
        return pretrain(options(shard, tmp_path / "run", **NEW | files))

    with pytest.raises(InputError, match=r"120 entries.*vocab_size is 100"):
        train(120, 80)
    with pytest.raises(InputError, match=r"up-to-100\.gz.*record \d+.*100.*100"):
        train(100, 100)
    assert train(90, 89).finished


def test_shards_of_another_vocabulary_are_refused_by_name(tmp_path):
    lines = (GOLDEN / "vocab.txt").read_text("utf-8").splitlines()
    lines[10], lines[11] = lines[11], lines[10]
    (tmp_path / "swapped.txt").write_text("\n".join(lines), "utf-8")
    swapped = str(tmp_path / "swapped.txt")
    build_shards(BuildOptions(inputs=[str(GOLDEN / "input.txt")], vocab=swapped, out=tmp_path / "built"))
    with pytest.raises(InputError, match=r"built was built with another vocabulary.*golden.model"):
        pretrain(options(tmp_path / "built", tmp_path / "run"))
    with pytest.raises(InputError, match=r"swapped\.txt is not the vocabulary of"):
        pretrain(options(GOLDEN / "shard.gz", tmp_path / "run", vocab=swapped))


@pytest.mark.parametrize(
    "change, words",
    [
        ({"max_seqlen": 66}, "66.*65 positions"),
        ({"data_dir": "nowhere/*.gz"}, "matches no file"),
        ({"bsz": 0}, "--bsz is 0"),
        ({"lr": float("nan")}, "--lr is nan"),
        ({"epochs": 1}, "only one"),
        ({"model": "tiny"}, "only one"),
        ({"from_pretrained": None}, "Give --vocab"),
        (NEW | {"model": "smal"}, "neither a preset"),
        ({"best_metric": "accuracy"}, "eval_mlm_accuracy"),
        ({"schedule": "cosin"}, "--schedule is 'cosin'"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(data, tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        pretrain(options(data, tmp_path / "run", **change))
    assert not (tmp_path / "run").exists()


def test_upstreams_ckpt_bin_continues_with_its_starting_folder(data, tmp_path):
    first = pretrain(options(data, tmp_path / "first"))
    weights = shutil.copy(tmp_path / "first" / "ckpt.bin", tmp_path)
    assert (
        pretrain(options(data, tmp_path / "next", weights=weights, lr=0, max_steps=1)).metrics
        == first.metrics
    )

"""Every training job on the CUDA operators follows the plain ones."""

import json
import logging

import numpy as np
import paddle
import pytest

from ernie_pt import (
    CompressOptions,
    DistillOptions,
    ErnieModel,
    FitOptions,
    compress,
    distill,
    finetune,
    fit,
    pretrain,
)
from ernie_pt.kernels import cuda
from ernie_pt.kernels.operators import ATTENTION_KINDS
from ernie_pt.model.formats import read_model
from ernie_pt.model.presets import SHAPES
from tests.cuda.stand_ins import as_gpu
from tests.support import GOLDEN, distilling, embedding, finetuning, made_up_chinese, pretraining
from tests.support.model_folders import save_random
from tests.support.pretraining import column

pytestmark = pytest.mark.stand_in
NO_DROPOUT = {"dropout": 0.0, "dropout_p": 0.0}


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    return pretraining.write_shard(tmp_path_factory.mktemp("data") / "a.gz")


@pytest.fixture
def follows(tmp_path, caplog):
    """Run `train(folder, fused_ops)` with each set of operators, and compare the two logs."""

    def compare(train, capability=(8, 6)):
        train(tmp_path / "plain", False)
        with as_gpu(capability), caplog.at_level(logging.INFO):
            train(tmp_path / "fused", True)
        count = len(cuda.candidates().keys() - set(ATTENTION_KINDS[1:]))
        assert f"fused operators {count}." in caplog.text and "failed its check" not in caplog.text
        for name in ("loss", "grad_norm"):
            fused, plain = (column(tmp_path / folder, name) for folder in ("fused", "plain"))
            assert len(plain) > 2 and fused == pytest.approx(plain, abs=1e-4), name

    return compare


PRETRAINING = {
    "usual": {},
    "recomputing": {"recompute": True},
    "accumulating rows one by one": {"bsz": 1, "accum_steps": 3},
    "a new model": {"from_pretrained": None, "model": "tiny", "vocab": str(GOLDEN / "vocab.txt"), "bsz": 2},
}
PRETRAINING["rtd"] = PRETRAINING["a new model"] | {"objective": "rtd"}


@pytest.mark.parametrize("capability", [(8, 6), (7, 5)])
@pytest.mark.parametrize("case", PRETRAINING)
def test_pretraining(follows, shard, case, capability):
    def train(folder, fused_ops):
        pretrain(pretraining.options(shard, folder, fused_ops=fused_ops, dropout=0.0, **PRETRAINING[case]))

    follows(train, capability)


def test_pretraining_on_chinese_words(follows, tmp_path):
    new = made_up_chinese.write_inputs(tmp_path) | {"dropout": 0.0, "precision": None}
    follows(lambda folder, fused: pretrain(pretraining.options(save_dir=folder, fused_ops=fused, **new)))
    assert min(column(tmp_path / "fused", "vector_loss")) > 0.1


SMALL = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
STRUCTURES = {
    "modern": SHAPES["modern-mini"] | SMALL | {"local_layers": [1], "attention_window": 3},
    "biased": SMALL | {"rel_pos_size": 33},
}


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_pretraining_with_windows_or_a_bias(follows, shard, tmp_path, structure, recompute):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(STRUCTURES[structure]))
    settings = PRETRAINING["a new model"] | {"model": str(config), "recompute": recompute, "dropout": 0.0}
    follows(lambda folder, fused: pretrain(pretraining.options(shard, folder, fused_ops=fused, **settings)))


@pytest.mark.parametrize("capability", [(8, 6), (7, 5)])
def test_recompute_draws_the_same_dropout_masks(shard, tmp_path, capability):
    with as_gpu(capability):
        for name, recompute in (("kept", False), ("again", True)):
            pretrain(pretraining.options(shard, tmp_path / name, recompute=recompute, dropout=0.2))
    for name in ("loss", "grad_norm"):
        assert column(tmp_path / "again", name) == pytest.approx(column(tmp_path / "kept", name), abs=1e-4)


@pytest.mark.parametrize("more", [{}, {"recompute": True, "bsz": 1, "accum_steps": 2}])
def test_distillation_through_every_stage(follows, tmp_path, more):
    inputs = distilling.write_inputs(tmp_path) | more

    def train(folder, fused_ops):
        settings = pretraining.settings(save_dir=folder, fused_ops=fused_ops, dropout=0.0, **inputs)
        distill(DistillOptions(**settings))

    follows(train)


def test_distillation_into_a_cut_with_its_side_losses(follows, tmp_path):
    wide = save_random(tmp_path / "wide", hidden_size=96, num_hidden_layers=4, num_attention_heads=4)
    cut = {"teacher": str(wide), "model": None, "speedup": 2, "layer_steps": 0}
    inputs = distilling.write_inputs(tmp_path) | cut

    def train(folder, fused_ops):
        distill(DistillOptions(**pretraining.settings(save_dir=folder, fused_ops=fused_ops, **inputs)))

    follows(train)
    assert min(column(tmp_path / "fused", "shared_loss")) > 0


@pytest.mark.parametrize("kind", [*finetuning.MAKERS, "embedding"])
def test_compression_over_two_passes(follows, tmp_path, kind):
    is_vectors = kind == "embedding"
    entry = embedding.made_up(tmp_path, "t") if is_vectors else finetuning.made_up(tmp_path, "t", kind)
    tasks, teacher = finetuning.write_tasks(tmp_path, t=entry), tmp_path / "teacher"
    finetuning.save_model(tmp_path / "start", num_hidden_layers=3, num_attention_heads=4)
    finetune(finetuning.options(tasks, teacher, max_steps=2))
    settings = {"speedup": 3, "max_examples": 8, "bsz": 4, "epochs": 2, "log_steps": 1, "int8": False}

    def train(folder, fused_ops):
        compress(
            CompressOptions(model=teacher, tasks=tasks, save_dir=folder, fused_ops=fused_ops, **settings)
        )

    follows(train)


@pytest.mark.parametrize("more", [{}, {"bsz": 1, "accum_steps": 3}])
def test_fine_tuning_on_every_task_type(follows, tmp_path, more):
    entries = {kind: finetuning.made_up(tmp_path, kind, kind, train=8) for kind in finetuning.MAKERS}
    entries["multilabel"]["labels"] = finetuning.COLOURS[:3]  # so few rows lack one of them
    tasks = finetuning.write_tasks(tmp_path, **entries)

    def train(folder, fused_ops):
        finetune(finetuning.options(tasks, folder, fused_ops=fused_ops, **NO_DROPOUT, **more))

    follows(train)


def test_the_word_bias_trains_above_a_frozen_encoder(follows, tmp_path):
    (tmp_path / "text.txt").write_text("w1 red w2 green w3 . w4 w5 blue ann .\n" * 24)
    colours = finetuning.made_up(tmp_path, "colours", "classification")
    tasks = finetuning.write_tasks(tmp_path, colours=colours, words={"task_type": "mlm", "train": "text.txt"})

    def train(folder, fused_ops):
        finetune(finetuning.options(tasks, folder, fused_ops=fused_ops, **NO_DROPOUT, freeze_encoder=True))

    follows(train)
    start, fused, plain = (read_model(tmp_path / name).weights for name in ("start", "fused", "plain"))
    assert np.abs(fused["mlm_bias"] - start["mlm_bias"]).max() > 1e-3
    np.testing.assert_allclose(fused["mlm_bias"], plain["mlm_bias"], atol=1e-5)


class Classifier(paddle.nn.Layer):
    """A user's layer, with the embeddings and the lowest block frozen."""

    def __init__(self):
        super().__init__()
        paddle.seed(0)
        off = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        self.encoder, self.head = ErnieModel.from_pretrained(GOLDEN / "model", **off), paddle.nn.Linear(32, 2)
        for name, parameter in self.encoder.named_parameters():
            parameter.trainable = name.startswith(("encoder_stack.block.1.", "pooler"))

    def forward(self, ids):
        return self.head(self.encoder(ids)[0])


@pytest.mark.parametrize("bsz", [1, 4])
def test_fit_with_frozen_lower_layers(follows, bsz):
    rows = [(ids, ids[0] % 2) for ids in np.random.default_rng(0).integers(5, 200, (13, 7))]

    def train(folder, fused_ops):
        options = FitOptions(save_dir=folder, epochs=1, bsz=bsz, fused_ops=fused_ops)
        fit(Classifier(), rows, options=options)

    follows(train)

import json
import shutil

import numpy as np
import pytest

from ernie_pt import DistillOptions, InputError, pretrain
from ernie_pt.jobs.pretrain import plan_run
from ernie_pt.model.formats import read_model
from tests.pretraining import assert_same_run, column, options, settings, write_shard
from tests.support import GOLDEN, ROOT

NEW = {"from_pretrained": None, "model": "tiny", "vocab": str(GOLDEN / "vocab.txt"), "bsz": 2, "max_steps": 2}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_shard(tmp_path_factory.mktemp("data") / "train-0.gz", documents=60)


@pytest.mark.parametrize(
    "change, dropout, word_factor",
    [
        ({}, 0.0, 3),
        ({"max_steps": None, "epochs": 6}, 0.1, 3),
        ({"dropout": 0.2}, 0.2, 3),
        ({"recipe": "plain"}, 0.1, 1),
        ({"model": None, "from_pretrained": str(GOLDEN / "model")}, 0.1, 1),
    ],
)
def test_what_a_run_gets_by_default(data, tmp_path, change, dropout, word_factor):
    run = plan_run(options(data, tmp_path, **NEW | change))
    assert run.network.config.hidden_dropout_prob == dropout
    assert run.stages[0].optimizer.rate_factors.get("word_emb.weight", 1) == word_factor


def test_the_quick_start_knows_which_words_go_together(data, tmp_path):
    def likeness(recipe):
        """In this text, ids that are next to each other have mostly the same words near them."""
        table = plan_run(options(data, tmp_path, **NEW, recipe=recipe)).network.weights()["word_emb.weight"]
        words = table[5:211] / np.linalg.norm(table[5:211], axis=1, keepdims=True)
        return (words[1:] * words[:-1]).sum(axis=1).mean()

    assert abs(likeness("plain")) < 0.05 and likeness("quick") > 0.2


def test_a_quick_run_resumes_exactly_and_saves_the_presets_dropout(data, tmp_path):
    steady = NEW | {"schedule": "constant"}
    pretrain(options(data, tmp_path / "whole", **steady | {"max_steps": 3}))
    for steps in (2, 3):
        pretrain(options(data, tmp_path / "parts", **steady | {"max_steps": steps}))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert read_model(tmp_path / "parts").config.hidden_dropout_prob == 0.1
    assert json.loads((tmp_path / "parts" / "run.json").read_text())["options"]["recipe"] == "quick"
    lengthened = plan_run(options(data, tmp_path / "parts", **steady | {"max_steps": 10_000}))
    assert lengthened.network.config.hidden_dropout_prob == 0


def test_a_run_from_before_recipes_goes_on_as_it_began(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "run-1", tmp_path / "run")
    new = {
        "from_pretrained": None,
        "model": str(folder / "shape.json"),
        "vocab": NEW["vocab"],
        "dropout": 0.0,
    }
    with pytest.raises(InputError, match="--recipe: was plain, now quick"):
        pretrain(options(GOLDEN / "shard.gz", folder, **new, recipe="quick"))
    for steps in (6, 7):  # the second resume is from a checkpoint of this release
        pretrain(options(GOLDEN / "shard.gz", folder, **new, max_steps=steps))
        assert json.loads((folder / "run.json").read_text())["options"]["recipe"] == "plain"
    expected = json.loads((folder / "expected_losses.json").read_text())
    np.testing.assert_allclose(column(folder, "loss")[:6], expected, atol=1e-5)


def test_quick_is_refused_where_it_does_not_apply(data, tmp_path):
    with pytest.raises(InputError, match="for a new model"):
        options(data, tmp_path, recipe="quick")
    with pytest.raises(InputError, match="without a teacher"):
        DistillOptions(**settings(data, tmp_path, **NEW, recipe="quick", teacher=str(GOLDEN / "model")))

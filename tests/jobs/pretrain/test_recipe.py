import json
import shutil

import numpy as np
import pytest

from ernie_pt import DistillOptions, ErnieTokenizer, InputError, pretrain
from ernie_pt.jobs.inspect.step import inspect_step
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.model.formats import read_model
from ernie_pt.runs import checkpoints
from propeller_data.protocol import Share
from tests.support import GOLDEN, ROOT
from tests.support.pretraining import assert_same_run, column, options, settings, write_shard
from tests.support.stream_checks import take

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
    (stage,) = run.stages
    assert stage.objective.model.config.hidden_dropout_prob == dropout
    (table,) = [path for path in stage.parameters if "word_emb" in path]
    assert stage.optimizer.rate_factors[table] == word_factor


@pytest.mark.parametrize(
    "change, early_rate, early_steps, rate",
    [
        ({}, 0.3, 7, 0.15),
        ({"mask_rate": 0.1}, 0.2, 7, 0.1),
        ({"mask_rate": 0.4}, None, 0, 0.4),
        ({"early_mask_steps": 0}, None, 0, 0.15),
        ({"schedule": "constant"}, None, 0, 0.15),
        ({"decay_tokens": 1000, "warmup_steps": None}, None, 0, 0.15),
        ({"schedule": "constant", "early_mask_steps": 2}, 0.3, 2, 0.15),
        ({"recipe": "plain"}, None, 0, 0.15),
        ({"model": None, "from_pretrained": str(GOLDEN / "model")}, None, 0, 0.15),
        ({"model": None, "from_pretrained": str(GOLDEN / "model"), "early_mask_rate": 0.5}, 0.5, 7, 0.15),
    ],
)
def test_the_share_of_tokens_that_each_step_predicts(data, tmp_path, change, early_rate, early_steps, rate):
    run = plan_run(options(data, tmp_path, **NEW | {"max_steps": 10, "bsz": 200, "init": "normal"} | change))
    batches = [step.batches[0] for step in take(run.stages[0].stream, Share(200, 200), 10)]
    found = [len(batch.target_ids) / (batch.lengths - 3).sum() for batch in batches]
    assert found == pytest.approx([early_rate] * early_steps + [rate] * (10 - early_steps), abs=0.025)


def test_early_masking_leaves_the_evaluation_alone_and_ends_where_it_was_first_planned(data, tmp_path):
    frozen = NEW | {"lr": 0.0, "eval_data": str(data), "eval_examples": 20, "max_steps": 3}
    early = pretrain(options(data, tmp_path / "early", **frozen))
    assert early.metrics == pretrain(options(data, tmp_path / "never", **frozen, early_mask_steps=0)).metrics
    assert early.metrics["eval_mlm_loss"] > 0

    pretrain(options(data, tmp_path / "early", **frozen | {"max_steps": 10}))
    recorded = json.loads((tmp_path / "early" / "run.json").read_text())["options"]
    assert (recorded["early_mask_rate"], recorded["early_mask_steps"]) == (0.3, 2)
    same = [inspect_step(tmp_path / "early", n) == inspect_step(tmp_path / "never", n) for n in (2, 3)]
    assert same == [False, True]
    with pytest.raises(InputError, match="--early_mask_steps: was 2, now 5"):
        plan_run(options(data, tmp_path / "early", **frozen, early_mask_steps=5))


def test_a_stored_quick_run_without_early_masking_does_not_take_it_up(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "run-1-quick", tmp_path / "run")
    shape = str(ROOT / "tests" / "stored" / "run-1" / "shape.json")
    new = {"from_pretrained": None, "model": shape, "vocab": NEW["vocab"], "dropout": 0.0}
    with pytest.raises(InputError, match="--early_mask_rate: was None"):
        pretrain(options(GOLDEN / "shard.gz", folder, **new, early_mask_rate=0.3))
    pretrain(options(GOLDEN / "shard.gz", folder, **new))
    expected = json.loads((folder / "expected_losses.json").read_text())
    np.testing.assert_allclose(column(folder, "loss"), expected, atol=1e-5)


@pytest.mark.parametrize(
    "layers, rows, rate", [(2, 128, 2e-3), (6, 64, 2e-3), (12, 64, 1e-3), (2, 16, 1e-3), (24, 4, 1.25e-4)]
)
def test_the_default_rate_follows_depth_and_batch_and_a_resumed_run_keeps_it(
    data, tmp_path, layers, rows, rate
):
    shape = tmp_path / "shape.json"
    shape.write_text(json.dumps({"num_hidden_layers": layers, "hidden_size": 8, "num_attention_heads": 1}))
    new = NEW | {"model": str(shape), "lr": None, "schedule": "constant", "warmup_steps": 0}
    for steps, passes in ((1, 1), (2, 2)):
        batch = {"bsz": rows // passes, "accum_steps": passes}
        pretrain(options(data, tmp_path / "run", **new | batch | {"max_steps": steps}))
    assert column(tmp_path / "run", "lr") == [rate, rate]


def test_a_stored_deep_run_that_names_no_default_rate_keeps_that_of_its_width(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "run-1-deep", tmp_path / "run")
    new = NEW | {"model": str(folder / "shape.json"), "lr": None, "schedule": "constant", "warmup_steps": 0}
    for steps in (2, 3):
        pretrain(options(GOLDEN / "shard.gz", folder, **new | {"max_steps": steps}))
    assert column(folder, "lr") == [2e-3] * 3


def test_the_quick_start_knows_which_words_go_together(data, tmp_path):
    def likeness(recipe):
        """In this text, ids that are next to each other have mostly the same words near them."""
        table = plan_run(options(data, tmp_path, **NEW, recipe=recipe)).network.weights()["word_emb.weight"]
        words = table[5:211] / np.linalg.norm(table[5:211], axis=1, keepdims=True)
        return (words[1:] * words[:-1]).sum(axis=1).mean()

    assert abs(likeness("plain")) < 0.05 and likeness("quick") > 0.2


@pytest.mark.parametrize("recipe, divisor", [("quick", 2), ("plain", 1)])
def test_a_quick_run_saves_small_tables_that_score_as_the_trained_ones(data, tmp_path, recipe, divisor):
    held_out = {"eval_data": str(data), "eval_examples": 20, "precision": "fp32"}
    result = pretrain(options(data, tmp_path / "run", **NEW | held_out, recipe=recipe))
    trained = checkpoints.newest_intact(tmp_path / "run").weights()["word_emb.weight"]
    np.testing.assert_array_equal(read_model(tmp_path / "run").weights["word_emb.weight"], trained / divisor)
    loaded = {"from_pretrained": str(tmp_path / "run"), "lr": 0.0, "max_steps": 1, "bsz": 2}
    again = pretrain(options(data, tmp_path / "again", **loaded | held_out))
    assert again.metrics == pytest.approx(result.metrics, rel=1e-6)


def test_a_quick_run_resumes_exactly_and_saves_the_presets_dropout(data, tmp_path):
    steady = NEW | {"schedule": "constant", "recipe": "quick"}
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
    with pytest.raises(InputError, match="for a new model"):
        cut = {"from_pretrained": None, "speedup": 2}
        DistillOptions(**settings(data, tmp_path, **cut, recipe="quick", teacher=str(GOLDEN / "model")))
    with pytest.raises(InputError, match="for a masked LM"):
        options(data, tmp_path, objective="causal", early_mask_rate=0.3)


@pytest.mark.parametrize("recipe, tokens", [(None, ["The"]), ("quick", ["the"])])
def test_only_the_default_recipe_trains_a_cased_vocabulary_and_a_resume_keeps_it(tmp_path, recipe, tokens):
    (tmp_path / "text.txt").write_text(
        "".join(f"The cat saw {n} dogs.\nThe dog saw the cat.\n\n" for n in range(80))
    )
    new = NEW | {
        "data_dir": [],
        "text": str(tmp_path / "text.txt"),
        "vocab": None,
        "vocab_size": 90,
        "fused_ops": False,
    }
    pretrain(options(None, tmp_path / "run", **new, recipe=recipe, max_time=0))
    assert pretrain(options(None, tmp_path / "run", **new)).finished
    assert ErnieTokenizer.from_pretrained(tmp_path / "run").tokenize("The") == tokens

"""Every family runs alike in each layout, and goes through each job and out again as itself."""

import json
from dataclasses import asdict

import numpy as np
import paddle
import pytest

from ernie_pt import (
    DistillOptions,
    ErnieModel,
    ExportOptions,
    InputError,
    distill,
    export,
    finetune,
    pretrain,
)
from ernie_pt.jobs.extend import ExtendOptions, extend
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.model.formats.convert import for_peer, for_upstream
from ernie_pt.model.nn.inference import language_network
from ernie_pt.model.nn.traced import write_inference
from ernie_pt.model.tensors import all_shapes
from ernie_pt.tokenizer.spec import TokenizerSpec
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from tests.support import finetuning, pretraining
from tests.support.families import SETTINGS, outputs_and_gradients, random_model

FAMILIES = [name for name in SETTINGS if name != "xlm-roberta"]  # which is RoBERTa under another name
NEW_MATHS = ["mpnet", "modernbert", "mobilebert", "deberta-v2"]
ROWS = [np.random.default_rng(length).integers(5, 200, length) for length in (40, 1, 17)]
TYPES = [0 * row for row in ROWS]
QUIET = {"fused_ops": False, "max_steps": 2, "warmup_steps": 1}


def mostly_soak(families):
    """Leave one family with a table of positions and one without in the quick tests."""
    quick = ("mobilebert", "modernbert")
    return [pytest.param(name, marks=[] if name in quick else [pytest.mark.soak]) for name in families]


def saved(folder, family, **settings):
    model = random_model(family, **{"pad_token_id": 1} | settings)
    write_ernie(folder, model.config, model.weights)
    pieces = ("[CLS]", "[PAD]", *finetuning.PIECES[2:])
    pieces += tuple(f"x{number}" for number in range(model.config.vocab_size - len(pieces)))
    ErnieTokenizer.from_spec(TokenizerSpec(pieces=pieces, rules="bert")).save_pretrained(folder)
    return folder


def padded(config):
    return np.stack([np.pad(row, (0, 40 - len(row)), constant_values=config.pad_token_id) for row in ROWS])


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    return pretraining.write_shard(tmp_path_factory.mktemp("data") / "shard.gz")


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_give_the_same_alone_end_to_end_and_padded(family):
    model = random_model(family)
    network, ids = language_network(model), padded(model.config)
    assert {name: tuple(each.shape) for name, each in network.named_parameters()} == all_shapes(model.config)
    alone = [ErnieModel.forward(network, row[None]) for row in ROWS]
    is_real = ids != model.config.pad_token_id
    for mask in (None, (is_real[:, None] & is_real[:, :, None]).astype(np.float32)):
        pooled, states = ErnieModel.forward(network, ids, attn_bias=mask)
        np.testing.assert_allclose(pooled, np.concatenate([each[0] for each in alone]), atol=2e-5)
        np.testing.assert_allclose(
            states.numpy()[is_real], np.hstack([each[1] for each in alone])[0], atol=2e-5
        )
    read, joined = (
        np.array([39, 40, 41]),
        (np.concatenate(ROWS), np.concatenate(TYPES), Sequences([40, 1, 17])),
    )
    np.testing.assert_allclose(network.encode(*joined, read), states.numpy()[is_real][read], atol=2e-5)


@pytest.mark.parametrize("family", NEW_MATHS)
def test_the_fused_operators_give_the_plain_gradients(family):
    model = random_model(family)
    plain = outputs_and_gradients(model, ROWS, TYPES)[1].weights
    with using(choose_operators()):
        fused = outputs_and_gradients(model, ROWS, TYPES)[1].weights
    for name, gradient in plain.items():
        np.testing.assert_allclose(fused[name], gradient, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("family", mostly_soak(NEW_MATHS))
def test_the_traced_program_computes_the_same(family, tmp_path):
    model = random_model(family)
    ids = padded(model.config)
    assert write_inference(tmp_path, model, logits=False, task=None) == ["pooled", "encoded"]
    pooled, states = paddle.jit.load(str(tmp_path / "model"))(*map(paddle.to_tensor, (ids, 0 * ids)))
    expected, is_real = ErnieModel.forward(language_network(model), ids), ids != model.config.pad_token_id
    np.testing.assert_allclose(pooled, expected[0], atol=2e-5)
    np.testing.assert_allclose(states.numpy()[is_real], expected[1].numpy()[is_real], atol=2e-5)


@pytest.mark.parametrize("family", mostly_soak(FAMILIES))
def test_it_is_continued_fine_tuned_and_exported_as_itself(family, shard, tmp_path):
    start, run = saved(tmp_path / "start", family), tmp_path / "run"
    pretrain(pretraining.options(shard, run, from_pretrained=str(start), recompute=True, **QUIET))
    before, after = read_model(start), read_model(run)
    assert after.config == before.config
    assert bool(pretraining.column(run, "pair_loss")) == (family == "mobilebert")
    still = {name for name, array in before.weights.items() if np.array_equal(array, after.weights[name])}
    assert {name for name in still if not name.startswith("pooler")} == set()

    entries = {kind: finetuning.made_up(tmp_path, kind, kind, 8, 2) for kind in ("classification", "tagging")}
    finetune(
        finetuning.options(
            finetuning.write_tasks(tmp_path, **entries), tmp_path / "tuned", from_pretrained=run
        )
    )
    for name, source, task in (("words", run, None), *((kind, tmp_path / "tuned", kind) for kind in entries)):
        export(ExportOptions(model=source, format="hf", out=tmp_path / name, task=task))
        again, weights = read_model(tmp_path / name), read_model(source).weights
        assert again.config.family == family
        assert all(np.array_equal(array, weights[key]) for key, array in again.weights.items())
    assert read_model(tmp_path / "classification").has("pooler")


@pytest.mark.parametrize("family", NEW_MATHS)
def test_a_new_model_of_its_shape_detects_replaced_tokens(family, shard, tmp_path):
    start, shape = saved(tmp_path / "start", family), tmp_path / "shape.json"
    shape.write_text(json.dumps(asdict(read_model(start).config)))
    new = {"from_pretrained": None, "model": str(shape), "vocab": str(start), "objective": "rtd"}
    pretrain(pretraining.options(shard, tmp_path / "run", **new, **QUIET))
    assert np.isfinite(pretraining.column(tmp_path / "run", "rtd_loss")).tolist() == [True, True]
    assert for_peer(read_model(tmp_path / "run"), "hf").settings["model_type"] == family


@pytest.mark.parametrize(
    ("teacher", "student"),
    [*zip(NEW_MATHS, [*NEW_MATHS[1:], "distilbert"], strict=True), ("modernbert", None)],
)
def test_it_teaches_and_learns_in_every_stage(teacher, student, shard, tmp_path):
    start, shape = saved(tmp_path / "start", teacher), tmp_path / "shape.json"
    choice = {"student_layers": 2}
    if student:
        shape.write_text(json.dumps(asdict(random_model(student).config)))
        choice = {"model": str(shape)}
    run = {"teacher": str(start), "from_pretrained": None, "layer_steps": 1, "joint_weight": 1.0}
    result = distill(
        DistillOptions(**pretraining.settings(shard, tmp_path / "run", **run, **choice, **QUIET))
    )
    assert result.step == (5 if student else 4)
    assert np.isfinite(pretraining.column(tmp_path / "run", "loss")).all()
    assert for_peer(read_model(tmp_path / "run"), "hf").settings["model_type"] == (student or teacher)


@pytest.mark.parametrize("family", NEW_MATHS)
def test_new_words_and_positions_leave_the_old_outputs(family, tmp_path):
    start, out = saved(tmp_path / "start", family), tmp_path / "out"
    (tmp_path / "words.txt").write_text("anns\n")
    extend(ExtendOptions(model=start, out=out, words=tmp_path / "words.txt", max_positions=300))
    before, after = (
        outputs_and_gradients(read_model(each), ROWS, TYPES)[0]["logits"] for each in (start, out)
    )
    assert after.shape == (len(before), 214)
    np.testing.assert_allclose(after[:, :213], before, atol=1e-5)


@pytest.mark.parametrize("family", NEW_MATHS)
def test_no_other_family_is_given_its_maths(family):
    with pytest.raises(InputError, match="upstream ERNIE has no model with"):
        for_upstream(random_model(family))
    with pytest.raises(InputError, match="transformers has no model with"):
        for_peer(
            random_model(
                family, gated_ffn=family in ("mpnet", "deberta-v2"), local_layers=(0,), attention_window=2
            ),
            "hf",
        )


def test_a_model_without_segments_goes_to_upstream_with_a_table_of_zeros():
    model = random_model("distilbert")
    conversion = for_upstream(model)
    assert (conversion.as_read.type_vocab_size, conversion.model.has("pooler")) == (2, False)
    ours, theirs = (
        outputs_and_gradients(each, ROWS, TYPES)[0]["logits"] for each in (model, conversion.model)
    )
    np.testing.assert_array_equal(ours, theirs)

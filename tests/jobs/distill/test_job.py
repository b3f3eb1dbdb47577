"""Distillation from its options to its folder."""

import logging
import shutil
from contextlib import closing

import numpy as np
import pytest

from ernie_pt import DistillOptions, InputError, PretrainOptions, distill, pretrain
from ernie_pt.jobs.distill import summary as distill_summary
from ernie_pt.jobs.distill.job import plan_run
from ernie_pt.jobs.distill.models import layer_map
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.formats import read_model
from ernie_pt.model.tensors import all_shapes
from ernie_pt.objectives.distill.layers import LAYER_TERMS
from ernie_pt.runs import checkpoints
from ernie_pt.train.guards import stop as stopping
from ernie_pt.train.loop import train
from tests.support import GOLDEN, STORED
from tests.support.distilling import TEACHER, stored_run_options, write_inputs, write_student
from tests.support.model_folders import save_random
from tests.support.pretraining import assert_same_run, column, records, settings
from tests.train.test_half_precision import emulate_fp16


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def options(inputs):
    def make(save_dir, **changes):
        return DistillOptions(**settings(save_dir=save_dir, **inputs | changes))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distill_summary, "_LEAST_SECONDS", 0)
        yield make


@pytest.fixture(scope="module")
def unbroken(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    distill(options(folder, save_steps=1, keep_checkpoints=10))
    return folder


def stages_of(folder):
    return [record["stage"] for record in records(folder) if "lr" in record]


def saved(folder):
    return checkpoints.newest_first(folder)[::-1]


@pytest.mark.parametrize(
    "depths, layers",
    [
        ((12, 4), [2, 5, 8, 11]),
        ((12, 6), [1, 3, 5, 7, 9, 11]),
        ((12, 5), [2, 4, 7, 9, 11]),
        ((4, 4), [0, 1, 2, 3]),
    ],
)
def test_the_last_layer_learns_from_the_last(depths, layers):
    assert layer_map(*depths) == layers


@pytest.mark.parametrize("log_steps", [1, 4, 1000])
def test_each_stage_has_its_steps_and_a_fresh_optimizer(options, tmp_path, log_steps):
    distill(options(tmp_path, log_steps=log_steps, save_steps=1, keep_checkpoints=10))
    assert [each.state().stage for each in saved(tmp_path)] == [0, 0, 0, 1, 1, 1, 2, 2, 2, 2]
    updates = [each.moments()["updates/student.word_emb.weight"].item() for each in saved(tmp_path)]
    assert [count - 1 for count in updates] == [0, 1, 2, 0, 1, 2, 0, 1, 2, 3]


def test_the_log_has_each_stages_own_terms_and_rates(options, tmp_path):
    distill(options(tmp_path, layer_lr=1e-3))
    assert stages_of(tmp_path) == ["layer_0"] * 3 + ["layer_1"] * 3 + ["end_to_end"] * 4
    assert column(tmp_path, "lr") == pytest.approx([1e-3] * 6 + [1.5e-3, 3e-3, 3e-3, 1.5e-3])
    for record in records(tmp_path):
        names, last = {name.removeprefix("eval_") for name in record}, record["stage"] == "end_to_end"
        words = {"mlm_loss", "soft_loss", "pair_loss"}
        assert names & {*LAYER_TERMS, *words} == (words if last else {*LAYER_TERMS})
        if "loss" in record and not last:
            total = sum(record[name] for name in LAYER_TERMS) / (int(record["stage"][-1]) + 1)
            assert record["loss"] == pytest.approx(total)
    assert [record["step"] for record in records(tmp_path) if "lr" not in record] == [3, 6, 10]


def test_without_layer_stages_the_default_is_joint(options, tmp_path):
    distill(options(tmp_path, layer_steps=0))
    assert stages_of(tmp_path) == ["end_to_end"] * 4
    first = records(tmp_path)[0]
    words, layers = first["mlm_loss"] + first["soft_loss"], sum(first[name] for name in LAYER_TERMS)
    assert layers > 0 and first["loss"] == pytest.approx(words / 2 + first["pair_loss"] + layers / 10)


def test_a_layer_stage_leaves_higher_layers_and_heads_alone(options, unbroken, tmp_path):
    network = plan_run(options(tmp_path)).network
    before = {path: tensor.numpy() for path, tensor in network.state_dict().items()}
    below = ("student.word_emb", "student.pos_emb", "student.sent_emb", "student.ln.")
    for layer in (0, 1):
        after = saved(unbroken)[3 * layer + 2].weights()
        below += (f"student.encoder_stack.block.{layer}.",)
        trained = {path for path in after if path.startswith((*below, f"layer_losses.projections.{layer}."))}
        assert {path for path in after if not np.array_equal(before[path], after[path])} == trained
        before = after


def test_stages_differ_in_their_data(options, tmp_path):
    run, firsts = plan_run(options(tmp_path)), set()
    for stage in run.stages:
        with closing(stage.stream.open(run.share)) as steps:
            firsts.add(next(steps).batches[0].token_ids.tobytes())
    assert len(firsts) == 3


@pytest.mark.parametrize("stops", [[2], [3], [4], [6], [7], range(1, 10)], ids=str)
def test_a_resumed_run_is_the_unbroken_one(options, unbroken, tmp_path, monkeypatch, stops):
    asked = iter(range(1, 11))
    monkeypatch.setattr(stopping.StopRequest, "is_due", lambda self: next(asked) in stops)
    assert [distill(options(tmp_path)).step for _ in [*stops, 10]] == [*stops, 10]
    assert_same_run(tmp_path, unbroken)


def test_the_teacher_stays_frozen_and_has_no_dropout(options, tmp_path):
    chosen = options(tmp_path, joint_weight=1.0)
    plan, outputs = plan_run(chosen), []
    teacher, ids = plan.teacher.model, np.arange(4, 24)
    assert teacher.config.hidden_dropout_prob > 0
    plan.student.word_emb.register_forward_pre_hook(
        lambda *_: outputs.append(teacher.encode(ids, ids * 0, Sequences([20])).numpy())
    )
    train(plan)
    assert len(outputs) >= 10 and all(np.array_equal(each, outputs[0]) for each in outputs)
    np.testing.assert_equal(teacher.weights(), read_model(chosen.teacher).weights)
    assert all(parameter.grad is None for parameter in teacher.parameters())


def test_the_published_schedule(options, tmp_path):
    published = {"lr": 1.5e-3, "min_lr_ratio": 1e-4, "warmup_steps": 20_000, "max_steps": 585_000}
    schedule = plan_run(options(tmp_path, schedule="mobilebert", **published)).stages[-1].schedule
    rates = [schedule(step, 0) for step in (0, 10_000, 20_000, 585_000)]
    assert rates == pytest.approx([0, 1.448723e-3 / 2, 1.448723e-3, 1.5e-7], rel=1e-6)


def test_true_labels_alone_are_ordinary_pretraining(inputs, options, tmp_path):
    alone = {
        "distill_ground_truth_ratio": 1.0,
        "layer_steps": 0,
        "joint_weight": 0.0,
        "reuse_embeddings": False,
    }
    distill(options(tmp_path / "distilled", **alone))
    same = {name: inputs[name] for name in ("data", "from_pretrained", "model", "max_steps")}
    same["precision"] = "fp32"  # as distill's default is on a CPU
    pretrain(PretrainOptions(**settings(save_dir=tmp_path / "plain", vocab=inputs["teacher"], **same)))
    np.testing.assert_equal(*(read_model(tmp_path / name).weights for name in ("distilled", "plain")))


def test_other_widths_and_heads_are_announced_and_the_student_stands_alone(inputs, options, tmp_path, caplog):
    teacher = shutil.copytree(inputs["teacher"], tmp_path / "teacher")
    with caplog.at_level(logging.INFO):
        distill(options(tmp_path / "run", teacher=teacher, layer_steps=25, max_steps=25, recipe="plain"))
    assert (
        caplog.text.count("learned projection") == caplog.text.count("relation loss compares 32 heads") == 1
    )
    for name in ("feature_transfer_mse", "attention_transfer_loss"):
        first_stage = column(tmp_path / "run", name)[:25]
        assert max(first_stage[-3:]) < min(first_stage[:3])
    assert column(tmp_path / "run", "mlm_loss")[-1] < column(tmp_path / "run", "mlm_loss")[0]
    shutil.rmtree(teacher)
    caplog.clear()
    with caplog.at_level(logging.INFO):
        student = read_model(tmp_path / "run")
    assert student.weights.keys() == all_shapes(student.config).keys() and "not used" not in caplog.text


def test_a_whole_copy_of_the_teacher_agrees_with_it(options, tmp_path):
    result = distill(options(tmp_path, model=None, student_layers=4, lr=0.0))
    scores = result.metrics
    assert scores["eval_agreement"] == 1 and result.teacher.parameters == result.student.parameters
    assert scores["eval_mlm_loss"] == pytest.approx(scores["eval_teacher_mlm_loss"])
    assert result.table().splitlines()[2].split()[3::2] == [f"{scores['eval_mlm_loss']:.3f}", "100.0%"]


@pytest.mark.parametrize("given, layers", [(None, [1, 3]), ([0, 2], [0, 2])])
def test_a_student_cut_from_the_teacher(inputs, options, tmp_path, given, layers):
    student = plan_run(options(tmp_path, model=None, student_layers=2, layer_map=given)).student.weights()
    teacher = read_model(inputs["teacher"]).weights
    for name, array in student.items():
        source = name.replace("block.1.", f"block.{layers[1]}.").replace("block.0.", f"block.{layers[0]}.")
        np.testing.assert_array_equal(array, teacher[source])


def test_embeddings_of_equal_width_are_copied_by_name_and_row(inputs, options, tmp_path):
    shape = write_student(tmp_path / "wide.json", hidden_size=64, max_position_embeddings=100)
    student, teacher = (
        plan_run(options(tmp_path, model=shape)).student.weights(),
        read_model(inputs["teacher"]),
    )
    for name in ("word_emb.weight", "pos_emb.weight", "sent_emb.weight", "ln.weight", "ln.bias"):
        np.testing.assert_array_equal(student[name][: len(teacher.weights[name])], teacher.weights[name])
    assert student["pos_emb.weight"][64:].std() > 0


def test_a_loaded_student_keeps_its_embeddings(options, tmp_path):
    folder = save_random(tmp_path / "student", hidden_size=64, vocab_size=250)
    student = plan_run(options(tmp_path / "run", model=None, from_pretrained=str(folder))).student
    np.testing.assert_equal(student.weights(), read_model(folder).weights)


@pytest.mark.parametrize(
    "teacher, student, changes",
    [
        ({"embedding_size": 16, "share_layers": True}, None, {"student_layers": 2}),
        ({"pre_norm": True, "task_type_vocab_size": 2}, {"share_layers": True}, {"recompute": True}),
        ({"causal": True}, {}, {"objective": "causal"}),
        ({"vocab_size": 256, "type_vocab_size": 1, "has_pooler": False}, {"embedding_size": 8}, {}),
        ({}, {"vocab_size": 256, "hidden_size": 96}, {"optimizer": "lamb", "temperature": 2.0}),
        ({"without": ("mlm", "pooler")}, {}, {"distill_ground_truth_ratio": 1.0, "pair_task": "none"}),
    ],
    ids=["albert", "pre-norm", "causal", "spare rows, one segment", "wider, with lamb", "no heads"],
)
def test_any_teacher_teaches_any_student(options, tmp_path, teacher, student, changes):
    teacher = save_random(tmp_path / "teacher", **TEACHER | teacher)
    shape = None if student is None else write_student(tmp_path / "student.json", **student)
    result = distill(options(tmp_path / "run", teacher=teacher, model=shape, joint_weight=1.0, **changes))
    assert result.finished and column(tmp_path / "run", "skipped_steps") == [0] * 10
    assert len(result.table().splitlines()) == 3 and result.metrics["eval_mlm_loss"] < 7


def test_accumulation_and_fp16_follow_a_plain_run(options, tmp_path, monkeypatch):
    shared = {"dropout": 0.0, "joint_weight": 1.0}
    distill(options(tmp_path / "plain", **shared))
    distill(options(tmp_path / "parts", bsz=2, accum_steps=3, **shared))
    emulate_fp16(monkeypatch)
    distill(options(tmp_path / "fp16", use_amp=True, fused_ops=False, **shared))
    for name in ("loss", "grad_norm"):
        plain = column(tmp_path / "plain", name)
        np.testing.assert_allclose(column(tmp_path / "parts", name), plain, rtol=1e-4)
        np.testing.assert_allclose(column(tmp_path / "fp16", name), plain, rtol=1e-2)
    assert column(tmp_path / "fp16", "loss_scale") == [2**15] * 10


def other_vocabulary(folder):
    (folder / "vocab.txt").write_text((GOLDEN / "vocab.txt").read_text() + "zzz\t213\n")
    return folder / "vocab.txt"


REFUSALS = {
    "has 5 layers, but the teacher only 4": lambda at: {
        "model": write_student(at / "s", num_hidden_layers=5)
    },
    "has 6 layers, but the teacher only 4": lambda at: {"model": None, "student_layers": 6},
    "no MLM head.*--distill_ground_truth_ratio 1": lambda at: {
        "teacher": save_random(at / "t", without=("mlm",))
    },
    "lacks the tensor ln.weight": lambda at: {"teacher": save_random(at / "t", without=("ln.w",))},
    "causal model. Use --objective causal": lambda at: {"teacher": save_random(at / "t", causal=True)},
    "masked model. Use --objective mlm": lambda at: {"objective": "causal"},
    "the teacher has 64 positions": lambda at: {"max_seqlen": 65},
    "vocabulary of --vocab .* is not that of the teacher": lambda at: {"vocab": str(other_vocabulary(at))},
    "vocabulary of --from_pretrained .* is not that of the teacher": lambda at: {
        "model": None,
        "from_pretrained": str(save_random(at / "s", other_vocabulary(at))),
    },
    "is 2 2, but must be 2 rising numbers from 0 to 3": lambda at: {"layer_map": [2, 2]},
    "is 1 4, but must be 2 rising": lambda at: {"layer_map": [1, 4]},
    "is 3, but must be 2 rising": lambda at: {"layer_map": [3]},
    "--student_layers and --model": lambda at: {"student_layers": 2},
    "--temperature is 0": lambda at: {"temperature": 0},
    "cannot go with --decay_tokens": lambda at: {"decay_tokens": 100, "warmup_steps": None},
    "eval_feature_transfer_mse is not a metric": lambda at: {"best_metric": "eval_feature_transfer_mse"},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refused_before_training(options, tmp_path, message):
    with pytest.raises(InputError, match=message):
        distill(options(tmp_path / "run", **REFUSALS[message](tmp_path)))
    assert not (tmp_path / "run").exists()


def test_a_run_never_replaces_its_teacher(options, unbroken):
    with pytest.raises(InputError, match="would replace its teacher"):
        distill(options(unbroken, teacher=unbroken))


def test_a_resume_needs_the_same_teacher_stages_and_map(inputs, options, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    changes = {
        "the teacher's weights": {"teacher": save_random(tmp_path / "other", without=("pooler",), **TEACHER)},
        r"--layer_map: was \[1, 3\], now \[0, 3\]": {"layer_map": [0, 3]},
        "--layer_steps: was 3, now 4": {"layer_steps": 4},
    }
    for message, change in changes.items():
        with pytest.raises(InputError, match=message):
            distill(options(run, **change))
    moved = shutil.copytree(inputs["teacher"], tmp_path / "moved")
    assert distill(options(run, teacher=moved, layer_map=[1, 3], max_steps=5)).step == 11


def test_a_stored_run_resumes_inside_a_layer_stage(tmp_path):
    run = shutil.copytree(STORED / "distill-v1", tmp_path / "run")
    assert distill(stored_run_options(run)).finished
    assert stages_of(run) == ["layer_1", "end_to_end", "end_to_end"]

"""The objectives of distillation on hand-made batches, with plain and with fused operators."""

from dataclasses import replace

import numpy as np
import paddle
import pytest

from ernie_pt import ErnieConfig, ErnieModelForPretraining
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.objectives.distill.language import DistillObjective, Joint
from ernie_pt.objectives.distill.layers import (
    LAYER_TERMS,
    LayerFactors,
    LayerLosses,
    LayerObjective,
    relation_heads,
    score_maps,
)
from ernie_pt.objectives.distill.teacher import LayerOutput, Teacher
from propeller_data.batch import Batch

ONES = LayerFactors(1, 1, 1, 1)


@pytest.fixture(autouse=True, params=["plain", "fused"], scope="module")
def operators(request):
    chosen = choose_operators(request.param == "fused")
    if request.param == "fused":
        assert {"word_losses", "feature_gaps", "score_divergence"} <= {*chosen.fused()}
    with using(chosen):
        yield


def shape(layers=2, width=16, heads=2, **settings):
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads}
    return ErnieConfig(vocab_size=30, initializer_range=0.3, **sizes, **settings).with_dropout(0.0)


def model(seed=0, **settings):
    return ErnieModelForPretraining(shape(**settings), seed=seed)


def batch_of(*lengths):
    """A row's content depends only on its length."""
    ids = np.concatenate([np.random.default_rng(length).integers(4, 30, length) for length in lengths])
    rows = Sequences(lengths)
    targets = np.flatnonzero(rows.positions % 3 == 1)
    types = (rows.positions > 2).astype(np.int64)
    return Batch(ids, types, rows.lengths, targets, ids[targets] - 1, rows.lengths % 2)


def joint_objective(student, teacher, layer_map=(0, 1), **settings):
    losses = LayerLosses(student.config, teacher.config, ONES, seed=0)
    settings = {"truth_ratio": 0.5, "joint": Joint(losses, layer_map, 1.0), **settings}
    return DistillObjective(student, Teacher(teacher, True), mask_id=3, pairs=True, **settings)


def mean_loss(objective, batch):
    terms, counts = objective.terms(0), objective.counts(batch)
    sums = objective(batch).items()
    return sum(value * terms[name].weight / max(counts[terms[name].count], 1) for name, value in sums)


def gradients(objective, batch):
    objective.clear_gradients(False)
    loss = mean_loss(objective, batch)
    loss.backward()
    return loss.item(), np.concatenate([each.grad.numpy().ravel() for each in objective.trained_parameters()])


def test_worked_total_of_the_second_stage():
    config = shape(width=4, heads=1, query_hidden_size_per_head=1, value_hidden_size_per_head=1)
    losses = LayerLosses(config, config, LayerFactors(100, 5000, 5, 1), seed=0)
    own = LayerOutput(paddle.to_tensor([[2.0, 2, 4, 8]] * 2), paddle.zeros([2, 3]))
    goal = LayerOutput(paddle.to_tensor([[1.0, 2, 3, 4]] * 2), paddle.to_tensor([[1.0, 2, 0], [1, 0, 0]]))
    terms = LayerObjective(model(), Teacher(model(), True), losses, [0, 1], layer=1).terms(0)
    means = losses(1, own, goal, Sequences([2])).numpy() / 2
    assert means @ [terms[name].weight for name in LAYER_TERMS] == pytest.approx(5645.748, abs=1e-3)


@pytest.mark.parametrize("temperature", [1.0, 2.0])
@pytest.mark.parametrize("settings", [{}, {"pre_norm": True}, {"causal": True}], ids=str)
def test_the_word_loss_is_the_mixed_target_on_the_models_own_logits(settings, temperature):
    student, teacher, batch = model(1, **settings), model(2, layers=3, width=24, **settings), batch_of(7, 12)

    def log_chances(network, temperature):
        states = network.encode(batch.token_ids, batch.type_ids, Sequences(batch.lengths))
        logits = network.word_logits(states).numpy()[batch.target_positions].astype(float) / temperature
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    hard = -log_chances(student, 1)[np.arange(6), batch.target_ids].mean()
    soft = -(np.exp(log_chances(teacher, temperature)) * log_chances(student, temperature)).sum() / 6
    mix = {"truth_ratio": 0.3, "temperature": temperature, "pair_weight": 0.0}
    weightless = Joint(LayerLosses(student.config, teacher.config, ONES, seed=0), [0, 1], 0.0)
    for joint in (None, weightless):
        loss = mean_loss(joint_objective(student, teacher, joint=joint, **mix), batch)
        assert loss.item() == pytest.approx(0.3 * hard + 0.7 * temperature**2 * soft, rel=1e-5)


def test_a_batch_without_targets_adds_nothing_and_has_finite_gradients():
    none = np.zeros(0, np.int64)
    batch = replace(batch_of(7, 12), target_positions=none, target_ids=none)
    loss, slopes = gradients(joint_objective(model(1), model(2), joint=None, pair_weight=0.0), batch)
    assert loss == 0 and np.isfinite(slopes).all()


@pytest.mark.parametrize("relations", [None, 4], ids=["attention", "relations"])
def test_a_copy_of_the_teacher_has_no_layer_loss(relations):
    objective, other = joint_objective(model(), model()), joint_objective(model(1), model())
    for each in (objective, other):
        each.losses._pairs = [(maps, maps) for maps in score_maps(shape(), relations)]
    same, different = objective(batch_of(7, 12)), other(batch_of(7, 12))
    assert all(abs(same[name].item()) / 19 < 1e-6 for name in LAYER_TERMS)
    assert different["attention_transfer_loss"].item() / 19 > 0.1


def test_the_relation_loss_by_its_definition():
    configs, random = (shape(width=8, heads=1), shape(width=12, heads=3)), np.random.default_rng(0)
    qkv = [random.normal(size=(5, 3 * config.hidden_size)).astype(np.float32) for config in configs]

    def relations(joined):
        x = joined.reshape(5, 3, 4, -1)  # tokens; queries, keys and values; relation heads; their width
        weights = np.exp(np.einsum("ixhd,jxhd->xhij", x, x) / np.sqrt(x.shape[-1]))
        return weights / weights.sum(axis=-1, keepdims=True)

    own, goal = map(relations, qkv)
    outputs = [
        LayerOutput(paddle.to_tensor(each[:, : each.shape[1] // 3]), paddle.to_tensor(each)) for each in qkv
    ]
    found = LayerLosses(*configs, ONES, seed=0)(0, *outputs, Sequences([5]))[3].item() / 5
    assert found == pytest.approx((goal * np.log(goal / own)).sum(axis=-1).mean(axis=(1, 2)).sum(), rel=1e-5)


@pytest.mark.parametrize("widths, count", [((384, 768), 48), ((256, 768), 32), ((312, 768), 24)])
def test_the_relation_heads_are_the_most_up_to_48_that_divide_both_widths(widths, count):
    assert relation_heads(shape(width=widths[0], heads=4), shape(width=widths[1], heads=12)) == count


@pytest.mark.parametrize("heads", [2, 4], ids=["attention", "relations"])
def test_padding_and_repetition_change_nothing(heads):
    objective = joint_objective(model(1), model(2, layers=3, width=24, heads=heads), layer_map=(1, 2))
    short, long, padded = objective(batch_of(5)), objective(batch_of(40)), objective(batch_of(5, 40))
    for name, value in padded.items():
        assert value.item() == pytest.approx(short[name].item() + long[name].item(), rel=1e-5), name
    once, twice = gradients(objective, batch_of(5, 9)), gradients(objective, batch_of(5, 9, 5, 9))
    assert once[0] == pytest.approx(twice[0], rel=1e-5)
    np.testing.assert_allclose(once[1], twice[1], atol=1e-5 * np.abs(once[1]).max())


def test_a_layer_stage_runs_no_higher_layer_of_either_model():
    student, teacher, ran = model(layers=3), model(layers=6), []
    for name, network in (("student", student), ("teacher", teacher)):
        for index, block in enumerate(network.encoder_stack.block):
            block.register_forward_pre_hook(lambda *_, label=f"{name} {index}": ran.append(label))
    losses = LayerLosses(student.config, teacher.config, ONES, seed=0)
    LayerObjective(student, Teacher(teacher, True), losses, [1, 3, 5], layer=0)(batch_of(7))
    assert sorted(ran) == ["student 0", "teacher 0", "teacher 1"]

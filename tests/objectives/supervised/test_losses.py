"""The losses of fine-tuning against their formulas in numpy."""

import numpy as np
import paddle
import pytest
from scipy.special import expit, log_softmax, rel_entr, softmax

from ernie_pt.jobs.finetune.job import plan_run
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.objectives.supervised import smart
from ernie_pt.objectives.supervised.divergences import divergence
from ernie_pt.objectives.supervised.options import SmartOptions
from ernie_pt.tasks.batch import make_batch
from tests.support.finetuning import MAKERS, made_up, options, write_tasks


def log_odds(p):
    return -np.log(1 / (p + 1e-6) - 1 + 1e-6)


FORMULAS = {
    "kl": lambda p, q: rel_entr(q, p).sum(),
    "symkl": lambda p, q: (rel_entr(q, p) + rel_entr(p, q)).sum(),
    "nskl": lambda p, q: 2 * (p * (log_odds(p) - log_odds(q))).sum(),
    "nssymkl": lambda p, q: 2 * ((p - q) * (log_odds(p) - log_odds(q))).sum(),
    "js": lambda p, q: (rel_entr((p + q) / 2, p) + rel_entr((p + q) / 2, q)).sum(),
    "hl": lambda p, q: ((p**0.5 - q**0.5) ** 2).mean(axis=-1).sum(),
}


def distance(name, first, second, width):
    first = paddle.to_tensor(first, "float32", stop_gradient=False)
    value = divergence(name, first, paddle.to_tensor(second, "float32"), paddle.to_tensor([float(width)]))
    value.backward()
    return value.item(), first.grad.numpy()


def test_the_worked_example_of_symmetric_kl():
    value, gradient = distance("symkl", [[2, 0]], [[0, 0]], 2)
    assert value == pytest.approx(0.761594, abs=1e-6)
    np.testing.assert_allclose(gradient[0], softmax([2, 0]) - 0.5, atol=1e-6)  # the other half is held still


@pytest.mark.parametrize("name", FORMULAS)
def test_a_divergence_follows_its_formula_and_ignores_padding(name):
    first, second = np.random.default_rng(0).normal(size=(2, 5, 3)) * 2
    expected = FORMULAS[name](softmax(first, axis=1), softmax(second, axis=1))
    padded = (np.pad(each, ((0, 0), (0, 2)), constant_values=-1e4) for each in (first, second))
    value, gradient = distance(name, *padded, 3)
    assert value == pytest.approx(expected, rel=1e-4)
    assert np.abs(gradient[:, :3]).min() > 0 and np.abs(gradient[:, 3:]).max() < 1e-20
    assert np.isfinite(np.append(*distance(name, [[90, 0]], [[0, 90]], 2))).all()


def objective_and_features(tmp_path, task_type, entry=None, **changes):
    tasks = write_tasks(
        tmp_path,
        t=made_up(tmp_path, "t", task_type, train=16) | (entry or {}),
    )
    plan = plan_run(options(tasks, tmp_path / "run", dropout=0.0, dropout_p=0.0, init_ratio=30, **changes))
    return plan.stages[0].objective, list(plan.data[0].train.features)


def logits_alone(objective, feature):
    batch = make_batch("t", [feature])
    rows, model = Sequences(batch.lengths), objective.model
    return model("t", model.embed(batch.token_ids, batch.type_ids, rows), rows, batch.reads).numpy()


@pytest.mark.parametrize("task_type", MAKERS)
def test_a_batchs_loss_is_the_mean_of_its_examples_own(tmp_path, task_type):
    objective, features = objective_and_features(tmp_path, task_type)
    losses = []
    for feature in features:
        logits, target = logits_alone(objective, feature), feature.target
        if task_type == "regression":
            losses += [(logits.item() - target.item()) ** 2]
        elif task_type == "ranking":
            losses += [-log_softmax(logits[:, 0])[target.argmax()]]
        elif task_type == "multilabel":
            losses += [-np.log(np.where(target, expit(logits), expit(-logits))).mean()]
        elif task_type == "span":
            losses += [-log_softmax(logits, axis=0)[target, [0, 1]].mean()]
        else:
            losses += list(-log_softmax(logits, axis=1)[np.arange(len(target)), target])
    batch = make_batch("t", features, weight=0.5)
    found = objective(batch)["task_loss"].item() / objective.counts(batch)["labels"]
    assert found == pytest.approx(0.5 * np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("task_type", ["classification", "ranking"])
@pytest.mark.parametrize("kd_loss", ["mse", "kl"])
def test_soft_labels_are_compared_with_probabilities(tmp_path, task_type, kd_loss):
    objective, features = objective_and_features(tmp_path, task_type, {"kd_loss": kd_loss})
    expected, random = 0, np.random.default_rng(0)
    for feature in features:
        p = softmax(logits_alone(objective, feature).ravel())
        q = feature.soft_target = np.append(random.dirichlet(np.ones(len(p) - 1)), 0).astype(np.float32)
        expected += ((p - q) ** 2).mean() if kd_loss == "mse" else rel_entr(q, p).sum()
    assert objective(make_batch("t", features))["kd_loss"].item() == pytest.approx(expected, rel=1e-4)


def test_soft_labels_of_several_labels_are_compared_one_by_one(tmp_path):
    objective, features = objective_and_features(tmp_path, "multilabel")
    expected, random = 0, np.random.default_rng(0)
    for feature in features:
        p = expit(logits_alone(objective, feature).ravel().astype(np.float64))
        q = feature.soft_target = np.append(random.random(2), 0).astype(np.float32)
        expected += (rel_entr(q, p) + rel_entr(1 - q, 1 - p)).mean()
    assert objective(make_batch("t", features))["kd_loss"].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("norm", ["inf", "l2", "l1"])
def test_a_change_is_scaled_to_its_radius_by_token_or_by_row(norm, level):
    change, lengths = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32), [1, 3, 2]
    settings = SmartOptions(adv_p_norm=norm, adv_norm_level=level, adv_radius=0.5)
    found = smart.normalised(paddle.to_tensor(change), Sequences(lengths), settings).numpy()
    parts = np.split(change, [1, 4] if level else 6)
    sizes = [
        np.abs(part) if norm == "l1" else np.linalg.norm(part.ravel(), float(norm.lstrip("l")))
        for part in parts
    ]
    np.testing.assert_allclose(found, 0.5 * np.concatenate(list(map(np.divide, parts, sizes))), rtol=1e-4)


@pytest.mark.parametrize("task_type", ["classification", "regression", "ranking"])
def test_the_search_beats_chance_and_leaves_no_gradient(tmp_path, task_type, operators):
    small = {"adv_train": True, "adv_radius": 0.02, "adv_noise_var": 1e-2}
    found = []
    for step_size in (0.0, 1e4):
        objective, features = objective_and_features(tmp_path, task_type, adv_step_size=step_size, **small)
        paddle.seed(1)
        found.append(objective(make_batch("t", features))["adv_loss"])
        assert all(each.grad is None and not each.stop_gradient for each in objective.parameters())
    assert found[1].item() > 5 * found[0].item() > 0
    found[1].backward()
    assert np.abs(objective.model.encoder.word_emb.weight.grad.numpy()).max() > 0


def test_a_search_that_is_not_finite_is_skipped():
    rows, embedded = Sequences([2]), paddle.ones([2, 4])
    assert smart.worst_change(embedded, rows, lambda x: (x * float("inf")).sum(), SmartOptions()) is None

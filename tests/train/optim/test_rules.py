import numpy as np
import paddle
import pytest

from ernie_pt.kernels.reference.layers import AdamStep
from ernie_pt.train.optim.optimizer import Optimizer, OptimizerSettings
from ernie_pt.train.optim.rules import RULES

LAMB = RULES["lamb"]


def test_adamax_follows_mtdnns_formula_at_each_parameters_own_rate():
    random = np.random.default_rng(0)
    expected = {"matrix": random.normal(size=(3, 4)), "bias": random.normal(size=4)}
    parameters = {
        name: paddle.to_tensor(value, "float32", stop_gradient=False) for name, value in expected.items()
    }
    rule = {"rule": "adamax", "rate_factors": {"matrix": 0.5}}
    optimizer = Optimizer(
        parameters, OptimizerSettings(weight_decay=0.01, betas=(0.9, 0.999), clip_norm=0, **rule)
    )
    means, largest = dict.fromkeys(expected, 0), dict.fromkeys(expected, 0)
    for _ in range(5):
        for name, rate, decay in (("matrix", 0.05, 0.01), ("bias", 0.1, 0)):
            gradient = random.normal(size=expected[name].shape) * 1e-5
            (parameters[name] * paddle.to_tensor(4 * gradient, "float32")).sum().backward()
            means[name] = 0.9 * means[name] + 0.1 * gradient
            largest[name] = np.maximum(0.999 * largest[name], np.abs(gradient) + 1e-6)
            expected[name] -= rate * (means[name] / (largest[name] + 1e-6) + decay * expected[name])
        optimizer.update(0.1, gradient_norm=1.0, loss_scale=4.0)
        optimizer.clear_gradients()
    for name, parameter in parameters.items():
        np.testing.assert_allclose(parameter.numpy(), expected[name], atol=1e-6)


def numpy_radam(weight, gradient, memory, rate, decay, betas):
    """Algorithm 2 of the paper, with MT-DNN's threshold of 5, its epsilon, and its decay after the move."""
    one, two = betas
    memory["t"] = t = memory.get("t", 0) + 1
    memory["m"] = one * memory.get("m", 0) + (1 - one) * gradient
    memory["v"] = two * memory.get("v", 0) + (1 - two) * gradient**2
    rho_max = 2 / (1 - two) - 1
    rho = rho_max - 2 * t * two**t / (1 - two**t)
    move = memory["m"] / (1 - one**t)
    if rho >= 5:
        move *= np.sqrt(1 - two**t) / (np.sqrt(memory["v"]) + 1e-6)
        move *= np.sqrt((rho - 4) / (rho_max - 4) * (rho - 2) / (rho_max - 2) * rho_max / rho)
    return (weight - rate * move) * (1 - rate * decay)


def numpy_sgd(weight, gradient, memory, rate, decay, betas):
    return weight - rate * (gradient + decay * weight)


def norm(*arrays):
    return np.sqrt(sum((array**2).sum() for array in arrays))


@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.5, 0.8), (0.0, 0.0)])
@pytest.mark.parametrize("whole, each", [(0, 0), (2.0, 0), (0, 0.7), (2.0, 0.7)])
@pytest.mark.parametrize("rule, oracle", [("radam", numpy_radam), ("sgd", numpy_sgd)])
def test_radam_sgd_and_both_clippings_equal_numpy(operators, rule, oracle, whole, each, betas):
    random = np.random.default_rng(0)
    # Each tensor's shape, the size of its gradient, its rate and its decay. Epsilon matters to the faint one.
    tensors = {
        "matrix": ((3, 4), 1.0, 0.05, 0.2),
        "bias": ((4,), 0.3, 0.1, 0),
        "faint": ((4,), 1e-5, 0.1, 0),
        "still": ((4,), 0.0, 0.1, 0),
        "often idle": ((2, 2), 1.0, 0.1, 0.2),
    }
    expected = {name: random.normal(size=shape) for name, (shape, *_) in tensors.items()}
    found = {name: paddle.to_tensor(each, "float32", stop_gradient=False) for name, each in expected.items()}
    settings = {"clip_norm": whole, "clip_tensor_norm": each, "rate_factors": {"matrix": 0.5}}
    optimizer = Optimizer(found, OptimizerSettings(weight_decay=0.2, betas=betas, rule=rule, **settings))
    memories = {name: {} for name in tensors}
    for step in range(14):
        used = list(tensors)[: 5 if step % 2 else 4]
        size = 0.1 if step % 3 == 0 else 1.0  # too small to be clipped
        gradients = {name: random.normal(size=tensors[name][0]) * tensors[name][1] * size for name in used}
        total = norm(*gradients.values())
        for name, gradient in gradients.items():
            found[name].backward(paddle.to_tensor(8 * gradient, "float32"))
            if whole and total > whole:
                gradient = gradient * whole / total
            if each and norm(gradient) > each:
                gradient = gradient * each / norm(gradient)
            expected[name] = oracle(expected[name], gradient, memories[name], *tensors[name][2:], betas)
        optimizer.update(0.1, total, loss_scale=8.0)
        optimizer.clear_gradients()
    for name, parameter in found.items():
        np.testing.assert_allclose(parameter.numpy(), expected[name], atol=3e-6, err_msg=name)
    assert bool(optimizer.arrays()) == (rule == "radam")


@pytest.mark.parametrize("shape", [(7, 9), (9,)], ids=["matrix", "vector"])
def test_lamb_follows_paddles_own(shape):
    random = np.random.default_rng(0)
    start, decay = random.normal(0, 0.1, shape).astype(np.float32), 0.01 if len(shape) > 1 else 0.0
    theirs = paddle.create_parameter(
        shape, "float32", default_initializer=paddle.nn.initializer.Assign(start)
    )
    optimizer = paddle.optimizer.Lamb(0.05, decay, epsilon=LAMB.epsilon, parameters=[theirs])
    ours, mean, square = paddle.to_tensor(start), paddle.zeros(shape), paddle.zeros(shape)
    for number in range(1, 6):
        gradient = paddle.to_tensor(random.normal(size=shape), "float32")
        optimizer.clear_grad()
        theirs.backward(gradient * 0.5)
        optimizer.step()
        LAMB.apply(
            [(ours, gradient, mean, square)], AdamStep(number, 0.05, (0.9, 0.999), LAMB.epsilon, decay, 0.5)
        )
    assert np.abs(ours.numpy() - start).max() > 0.01
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)


def test_a_matrix_of_zeros_still_moves():
    weight, step = paddle.zeros([2, 2]), AdamStep(1, 0.1, (0.9, 0.999), LAMB.epsilon, 0.01, 1.0)
    LAMB.apply([(weight, paddle.ones([2, 2]), paddle.zeros([2, 2]), paddle.zeros([2, 2]))], step)
    np.testing.assert_allclose(weight.numpy(), -0.1, rtol=1e-4)

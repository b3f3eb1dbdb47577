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

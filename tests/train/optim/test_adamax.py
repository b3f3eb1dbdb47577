import numpy as np
import paddle

from ernie_pt.train.optim.adamax import ADAMAX_EPSILON, adamax
from ernie_pt.train.optim.optimizer import Optimizer, OptimizerSettings


def test_adamax_follows_mtdnns_formula_at_each_parameters_own_rate():
    random = np.random.default_rng(0)
    expected = {"matrix": random.normal(size=(3, 4)), "bias": random.normal(size=4)}
    parameters = {
        name: paddle.to_tensor(value, "float32", stop_gradient=False) for name, value in expected.items()
    }
    rule = {"rule": adamax, "epsilon": ADAMAX_EPSILON, "rate_factors": {"matrix": 0.5}}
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

import numpy as np
import paddle
import pytest

from ernie_pt.kernels.reference.layers import AdamStep
from ernie_pt.train.optim.lamb import LAMB_EPSILON, lamb


@pytest.mark.parametrize("shape", [(7, 9), (9,)], ids=["matrix", "vector"])
def test_lamb_follows_paddles_own(shape):
    random = np.random.default_rng(0)
    start, decay = random.normal(0, 0.1, shape).astype(np.float32), 0.01 if len(shape) > 1 else 0.0
    theirs = paddle.create_parameter(
        shape, "float32", default_initializer=paddle.nn.initializer.Assign(start)
    )
    optimizer = paddle.optimizer.Lamb(0.05, decay, epsilon=LAMB_EPSILON, parameters=[theirs])
    ours, mean, square = paddle.to_tensor(start), paddle.zeros(shape), paddle.zeros(shape)
    for number in range(1, 6):
        gradient = paddle.to_tensor(random.normal(size=shape), "float32")
        optimizer.clear_grad()
        theirs.backward(gradient * 0.5)
        optimizer.step()
        lamb(ours, gradient, mean, square, AdamStep(number, 0.05, (0.9, 0.999), LAMB_EPSILON, decay, 0.5))
    assert np.abs(ours.numpy() - start).max() > 0.01
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)


def test_a_matrix_of_zeros_still_moves():
    weight, step = paddle.zeros([2, 2]), AdamStep(1, 0.1, (0.9, 0.999), LAMB_EPSILON, 0.01, 1.0)
    lamb(weight, paddle.ones([2, 2]), paddle.zeros([2, 2]), paddle.zeros([2, 2]), step)
    np.testing.assert_allclose(weight.numpy(), -0.1, rtol=1e-4)

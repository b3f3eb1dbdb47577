"""A backend for a model whose weights no longer change."""

import numpy as np
import paddle
import pytest

from ernie_pt.kernels.backend import choose_backend
from ernie_pt.kernels.operators import ACTIVE


@pytest.mark.parametrize("fused_ops", [False, True])
def test_fixed_weights_are_joined_once_and_never_mixed_up(fused_ops):
    random = np.random.default_rng(0)
    x, *parts = random.standard_normal((4, 8, 8), np.float32)
    a, b, c = map(paddle.to_tensor, parts)
    backend = choose_backend("fp32", fused_ops, []).for_fixed_weights()

    def product(*weights):
        with backend.inference():
            return ACTIVE.linear(paddle.to_tensor(x), list(weights), None).numpy()

    for weights, order in (((a, b, c), [0, 1, 2]), ((a, b), [0, 1]), ((b, a), [1, 0])):
        np.testing.assert_allclose(product(*weights), x @ np.hstack([parts[n] for n in order]), atol=1e-5)
    a.zero_()  # which a second join would pick up
    np.testing.assert_allclose(product(a, b), x @ np.hstack(parts[:2]), atol=1e-5)

import numpy as np
import paddle
import pytest

from ernie_pt.runs.options import OptimizerOptions
from ernie_pt.train.optim.optimizer import Optimizer, OptimizerSettings
from ernie_pt.train.optim.schedule import make_schedule


def network():
    paddle.seed(1)
    layers = paddle.nn.Sequential(paddle.nn.Linear(5, 7), paddle.nn.LayerNorm(7), paddle.nn.Linear(7, 2))
    for parameter in layers.parameters():
        parameter.set_value(paddle.randn(parameter.shape))
    return layers


@pytest.mark.parametrize("loss_scale", [1.0, 1024.0])
def test_updates_equal_paddles_adamw_with_clipping_and_decay_on_matrices_alone(operators, loss_scale):
    ours, theirs = network(), network()
    matrices = {theirs[0].weight.name, theirs[2].weight.name}
    peer = paddle.optimizer.AdamW(
        0.05,
        parameters=theirs.parameters(),
        weight_decay=0.3,
        apply_decay_param_fun=matrices.__contains__,
        grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0),
    )
    settings = OptimizerSettings(weight_decay=0.3, betas=(0.9, 0.999), clip_norm=1.0)
    optimizer = Optimizer(dict(ours.named_parameters()), settings)
    for size in (10.0, 0.001, 3.0, 0.01):  # clipped and not
        x = paddle.randn([4, 5])
        (theirs(x).square().mean() * size).backward()
        peer.step()
        peer.clear_grad()
        (ours(x).square().mean() * size * loss_scale).backward()
        optimizer.update(0.05, optimizer.squared_gradient_norm().sqrt().item() / loss_scale, loss_scale)
        optimizer.clear_gradients()
    for found, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)


def rates(steps, tokens_a_step=10, **settings):
    schedule = make_schedule(OptimizerOptions(**settings), steps, default_rate=1.0, default_warmup=2)
    return [schedule(step, (step + 1) * tokens_a_step) for step in range(steps)]


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"warmup_steps": 0, "lr": 6}, [6, 5, 4, 3, 2, 1]),
        ({"warmup_steps": 6, "lr": 6}, [1, 2, 3, 4, 5, 6]),
        ({"warmup_steps": 60, "lr": 60}, [1, 2, 3, 4, 5, 6]),
        ({"schedule": "constant"}, [0.5, 1, 1, 1, 1, 1]),
        ({"schedule": "cosine"}, [0.5, 1, 1, 0.853553, 0.5, 0.146447]),
        (
            {"schedule": "cosine", "warmup_tokens": 20, "decay_tokens": 40, "min_lr_ratio": 0.1},
            [0.5, 1, 0.5, 0.1, 0.1, 0.1],
        ),
        ({"decay_tokens": 40}, [0.75, 0.5, 0.25, 0, 0, 0]),
    ],
)
def test_schedules(settings, expected):
    assert rates(6, **settings) == pytest.approx(expected, abs=1e-6)

"""The operators of distillation, plain and fused: against worked values, and against each other."""

import numpy as np
import paddle
import pytest

from ernie_pt.kernels.cpu import distill as fused
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.reference import distill as reference
from ernie_pt.kernels.reference.distill import ScoreMaps
from ernie_pt.kernels.sequences import Sequences

both = pytest.mark.parametrize("home", [reference, fused], ids=["plain", "fused"])
ROWS = Sequences([1, 70, 33, 0, 2, 129])
HEADS = [(ScoreMaps(0, 95, 5, 19), ScoreMaps(0, 35, 5, 7))]
RELATIONS = [
    (ScoreMaps(part * 96, part * 96, 48, 2), ScoreMaps(part * 48, part * 48, 48, 1)) for part in range(3)
]
CASES = {
    "features": ("feature_gaps", 301, ()),
    "attention": ("score_divergence", 80, (ROWS, HEADS, False)),
    "causal": ("score_divergence", 80, (ROWS, HEADS, True)),
    "relations": ("score_divergence", 144, (Sequences([1, 34, *[20] * 10]), RELATIONS, False)),
}


def tensor(*rows):
    return paddle.to_tensor(rows, "float32")


@both
def test_worked_feature_gaps(home):
    gaps = home.feature_gaps(tensor([2, 2, 4, 8]), tensor([1, 2, 3, 4]))
    assert gaps.tolist() == [pytest.approx([0.174174, 2.25, 4.75], abs=1e-6)]


@both
def test_worked_attention_is_a_divergence_with_one_softmax(home):
    maps = ScoreMaps(queries=0, keys=1, count=1, width=1)
    teacher = tensor([1, 2], [1, 0])  # both queries score the keys 2 and 0
    total = home.score_divergence(paddle.zeros([2, 2]), teacher, Sequences([2]), [(maps, maps)], False)
    assert total.item() / 2 == pytest.approx(0.327813, abs=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name, teacher_width, settings", CASES.values(), ids=CASES)
def test_fused_outputs_and_gradients(request, threads, name, teacher_width, settings):
    def observe(home):
        random = np.random.default_rng(0)
        own = paddle.to_tensor(random.normal(0.5, 2, (235, 301)), "float32", stop_gradient=False)
        teacher = paddle.to_tensor(random.normal(0, 2, (235, teacher_width)), "float32")
        output = getattr(home, name)(own, teacher, *settings)
        output.backward(paddle.to_tensor(random.normal(size=output.shape), "float32"))
        return output.numpy(), own.grad.numpy()

    request.addfinalizer(lambda: set_threads(1))
    expected = observe(reference)
    set_threads(threads)
    for got, wanted in zip(observe(fused), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("name, teacher_width, settings", CASES.values(), ids=CASES)
def test_a_nan_reaches_the_loss(name, teacher_width, settings):
    own = np.ones((235, 301), np.float32)
    own[5, 0] = np.nan
    output = getattr(fused, name)(paddle.to_tensor(own), paddle.ones([235, teacher_width]), *settings)
    assert np.isnan(output.sum().item())


def test_kernels_are_never_handed_an_index_out_of_bounds():
    with pytest.raises(ValueError, match="beyond the 69 columns"):
        fused.score_divergence(paddle.ones([235, 301]), paddle.ones([235, 69]), ROWS, HEADS, False)

"""Windows, the attention bias, rotary positions, gates and missing biases, plain and fused, against numpy."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from ernie_pt.kernels.cpu import layers
from ernie_pt.kernels.operators import PLAIN
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.reference.rotary import rotate_at
from ernie_pt.kernels.sequences import AttentionSpec, Sequences
from tests.kernels import oracles

ROWS = Sequences([1, 70, 33, 0, 2, 150])
QKV = (256, 3 * (2 * 10 + 7))
CASES = {
    **{
        f"window {window}{' causal' * causal}": (
            "attention",
            QKV,
            ROWS,
            AttentionSpec(3, 10, 7, causal, window),
            0.0,
        )
        for window, causal in [(0, False), (5, False), (5, True), (64, False), (1000, False)]
    },
    "bias": ("attention", QKV, ROWS, AttentionSpec(3, 10, 7), 0.0, (3, 150, 150)),
    "longer bias, causal": ("attention", QKV, ROWS, AttentionSpec(3, 10, 7, True), 0.0, (3, 157, 157)),
    "bias and window": ("attention", QKV, ROWS, AttentionSpec(3, 10, 7, window=20), 0.0, (3, 150, 150)),
    "long": ("attention", (1103, 27), Sequences([3, 1100]), AttentionSpec(1, 10, 7), 0.0),
    "long, causal": ("attention", (1103, 27), Sequences([3, 1100]), AttentionSpec(1, 10, 7, True), 0.0),
    "wide window": ("attention", (1103, 27), Sequences([3, 1100]), AttentionSpec(1, 10, 7, window=500), 0.0),
    "long bias": ("attention", (603, 27), Sequences([3, 600]), AttentionSpec(1, 10, 7), 0.0, (1, 600, 600)),
    "rotate": ("rotate", QKV, ROWS, AttentionSpec(3, 10, 7), 160000.0),
    **{f"gated {name}": ("linear_gated", (35, 9), (9, 74), (74,), name) for name in oracles.ACTIVATIONS},
    "gated, no bias": ("linear_gated", (5, 7, 9), (9, 74), None, "gelu"),
    "activation, no bias": ("linear_activation", (35, 9), (9, 37), None, "gelu"),
    "norm, no shift": ("layer_norm", (35, 37), (37,), None, 1e-5),
    "residual, neither": ("residual_norm", (35, 37), None, (35, 37), (37,), None, 1e-5, 0.0),
}


@pytest.fixture(scope="module", params=["plain", "fused"])
def operators(request):
    """Gives the fused operators unchecked, so that no plain one can stand in for a faulty one."""
    return PLAIN if request.param == "plain" else layers


@pytest.mark.parametrize("case", CASES)
def test_output_and_gradients(operators, case):
    name, *arguments = CASES[case]
    oracles.assert_right(getattr(operators, name), getattr(oracles, name), *arguments)


@pytest.mark.parametrize(
    "case, frozen", [("bias", 0), ("bias", 4), ("gated gelu", 0), ("gated gelu", 1), ("norm, no shift", 1)]
)
def test_a_frozen_input_leaves_the_other_gradients_right(operators, case, frozen):
    name, *arguments = CASES[case]
    oracles.assert_right(getattr(operators, name), getattr(oracles, name), *arguments, frozen=[frozen])


HEADS = AttentionSpec(2, 4, 4, window=2)


def padded_layer(qkv, mask):
    turned = rotate_at(qkv, paddle.arange(paddle.shape(qkv)[1]), HEADS, 100.0)
    return reference.padded_attention(*HEADS.split(turned), mask, HEADS, 0.0)


def test_the_padded_forms_are_traced_once_for_every_length(tmp_path):
    shapes = [InputSpec([None, None, 24]), InputSpec([None, 1, 1, None])]
    paddle.jit.save(paddle.jit.to_static(padded_layer, shapes, full_graph=True), str(tmp_path / "layer"))
    traced = paddle.jit.load(str(tmp_path / "layer"))
    for rows in (Sequences([9, 2]), Sequences([1, 4, 13])):
        qkv = np.random.default_rng(0).normal(size=(rows.lengths.sum(), 24))
        found = traced(rows.pad(paddle.to_tensor(qkv, "float32")), rows.key_bias(False)).numpy()
        wanted = oracles.attention(oracles.rotate(qkv, rows, HEADS, 100.0), rows, HEADS, 0.0)
        np.testing.assert_allclose(found[rows.is_real], wanted, atol=1e-5)
        assert np.isfinite(found).all()


def test_a_window_counts_from_the_end_of_cached_keys():
    qkv = np.random.default_rng(0).normal(size=(9, 24))
    query, key, value = HEADS.split(paddle.to_tensor(qkv[None], "float32"))
    found = reference.padded_attention(query[:, 6:], key, value, paddle.zeros([1]), HEADS, 0.0)
    np.testing.assert_allclose(found[0], oracles.attention(qkv, Sequences([9]), HEADS, 0.0)[6:], atol=1e-5)

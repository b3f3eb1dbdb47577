"""The operators' maths in float64 numpy, a row and a head at a time, and a comparison with it."""

import math

import numpy as np
import paddle

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
}


def linear_activation(x, weight, bias, activation):
    return ACTIVATIONS[activation](x @ weight + (0 if bias is None else bias))


def linear_gated(x, weight, bias, activation):
    first, second = np.split(x @ weight + (0 if bias is None else bias), 2, axis=-1)
    return ACTIVATIONS[activation](first) * second


def layer_norm(x, scale, shift, epsilon):
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return normal * scale + (0 if shift is None else shift)


def residual_norm(x, bias, residual, scale, shift, epsilon, rate):
    return layer_norm(x + residual + (0 if bias is None else bias), scale, shift, epsilon)


def rotate(qkv, rows, heads, theta):
    out, half = qkv.copy(), heads.key_width // 2
    positions = np.concatenate([np.arange(length) for length in rows.lengths])
    turns = np.exp(1j * np.outer(positions, theta ** (-np.arange(half) / half)))
    for start in range(0, 2 * heads.count * heads.key_width, heads.key_width):
        real, imaginary = slice(start, start + half), slice(start + half, start + 2 * half)
        turned = (qkv[:, real] + 1j * qkv[:, imaginary]) * turns
        out[:, real], out[:, imaginary] = turned.real, turned.imag
    return out


def attention(qkv, rows, heads, rate, bias=None):
    outputs, columns = [], heads.count * heads.key_width
    for row in filter(len, np.split(qkv, np.cumsum(rows.lengths))):
        parts = np.split(row, [columns, 2 * columns], axis=1)
        query, key, value = (each.reshape(len(row), heads.count, -1).swapaxes(0, 1) for each in parts)
        scores = query @ key.swapaxes(1, 2) / heads.key_width**0.5
        scores += 0 if bias is None else bias[:, : len(row), : len(row)]
        ahead = np.arange(len(row)) - np.arange(len(row))[:, None]
        scores[:, (ahead > 0) & heads.causal] = -np.inf
        if heads.window is not None:
            scores[:, abs(ahead) > heads.window] = -np.inf
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        outputs.append(np.hstack(weights / weights.sum(-1, keepdims=True) @ value))
    return np.concatenate(outputs)


def assert_right(operator, oracle, *arguments, frozen=(), tolerance=2e-5):
    """Compare the output with the oracle's, and each gradient with its slope in two random directions.

    An argument that is a tuple is the shape of a random input.
    """
    random = np.random.default_rng(0)
    arrays = {at: random.normal(size=each) for at, each in enumerate(arguments) if isinstance(each, tuple)}
    tensors = {
        at: paddle.to_tensor(each, "float32", stop_gradient=at in frozen) for at, each in arrays.items()
    }

    def call(function, inputs):
        return function(*(inputs.get(at, each) for at, each in enumerate(arguments)))

    output, wanted = call(operator, tensors), call(oracle, arrays)
    np.testing.assert_allclose(output.numpy(), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
    weights = random.normal(size=wanted.shape)
    output.backward(paddle.to_tensor(weights, "float32"))
    for at in [*arrays.keys() - set(frozen)] * 2:
        step, gradient = 1e-7 * random.normal(size=arrays[at].shape), tensors[at].grad.numpy()
        above, below = (call(oracle, arrays | {at: arrays[at] + each}) for each in (step, -step))
        error = ((above - below) * weights).sum() / 2 - (gradient * step).sum()
        assert abs(error) <= 1e-7 * tolerance * 5 * max(np.linalg.norm(gradient), 1), f"gradient {at}"

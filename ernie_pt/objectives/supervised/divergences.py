"""MT-DNN's distances between two sets of logits. Each gives a value for every entry of [rows, classes]."""

from collections.abc import Callable

import paddle.nn.functional as F
from paddle import Tensor

_EPSILON = 1e-6


def divergence(name: str, first: Tensor, second: Tensor, widths: Tensor) -> Tensor:
    """Sum a divergence over rows of `widths` real entries. Padding must be equal and very negative."""
    rows = _ENTRIES[name](first, second).sum(axis=-1)
    return (rows / widths if name in ("mse", "hl") else rows).sum()


def _kl(first: Tensor, second: Tensor) -> Tensor:
    return F.softmax(second) * (F.log_softmax(second) - F.log_softmax(first))


def _stable_kl(first: Tensor, second: Tensor) -> Tensor:
    p = F.softmax(first)
    return 2 * p * (_log_odds(p) - _log_odds(F.softmax(second))).detach()


def _log_odds(p: Tensor) -> Tensor:
    # -ln(1 / (p + e) - 1 + e), rearranged so that it does not cancel at p = 1.
    return (p + _EPSILON).log() - ((1 - p) * (1 - _EPSILON) + _EPSILON**2).log()


def _js(first: Tensor, second: Tensor) -> Tensor:
    middle = ((F.softmax(first) + F.softmax(second)) / 2).detach()
    return middle * (2 * middle.clip(min=1e-30).log() - F.log_softmax(first) - F.log_softmax(second))


def _hellinger(first: Tensor, second: Tensor) -> Tensor:
    # Through the logarithm, because a square root has no gradient at 0.
    return ((F.log_softmax(first) / 2).exp() - (F.log_softmax(second) / 2).exp()).square()


_ENTRIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": lambda first, second: (first - second).square(),
    "kl": _kl,
    "symkl": lambda first, second: _kl(first, second.detach()) + _kl(second, first.detach()),
    "nskl": _stable_kl,
    "nssymkl": lambda first, second: _stable_kl(first, second) + _stable_kl(second, first),
    "js": _js,
    "hl": _hellinger,
}

"""How the tokens of a batch are arranged, which only attention and a token's neighbours depend on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.operators import ACTIVE, PLAIN, Operators
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.reference.rotary import rotate_at
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, AttentionSpec, Sequences

Cache = tuple[list[Tensor], list[Tensor]]
"""The keys and the values of each layer, each [rows, length, width]."""
Rescore = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From padded queries and keys to the queries to attend with, and a term to add to their scores."""

_NO_PLACE = -(1 << 30)


class Layout(ABC):
    """An arrangement of tokens, and the operators that suit it."""

    operators: Operators

    @staticmethod
    def flat(rows: Sequences) -> "Layout":
        """Lay rows end to end, so that states are [real tokens, width]."""
        return _Flat(rows)

    @staticmethod
    def padded(keep: Tensor, past: Cache | None = None, present: Cache | None = None) -> "Layout":
        """Pad rows, so that states are [rows, length, width]. `keep` is 1 where a query may see a key.

        Each layer also attends to its part of `past`, and appends its own keys and values to `present`.
        """
        return _Padded(keep, past, present)

    @abstractmethod
    def attend(self, qkv: Tensor, heads: AttentionSpec, rate: float, bias: Tensor | None) -> Tensor:
        """Attend within each row. `bias`, of [heads, queries, keys], is added to every row's scores."""

    @abstractmethod
    def attend_rescored(self, qkv: Tensor, heads: AttentionSpec, rate: float, rescore: Rescore) -> Tensor:
        """Attend on plain operators, with scores that `rescore` changes."""

    @abstractmethod
    def rotate(self, qkv: Tensor, heads: AttentionSpec, theta: float) -> Tensor:
        """Apply rotary positions to the queries and the keys."""

    @abstractmethod
    def grid(self) -> tuple[Tensor, Tensor]:
        """Give the places in a row of the queries, as [queries, 1], and of the keys, as [1, keys]."""

    @abstractmethod
    def places(self) -> Tensor:
        """Give each token's place in its row. Padding is next to no token."""

    @abstractmethod
    def constant(self, array: np.ndarray) -> Tensor:
        """Put an array on the device."""

    @abstractmethod
    def row_means(self, x: Tensor) -> Tensor:
        """Average the states of each row's real tokens, to [rows, width]."""


class _Flat(Layout):
    operators = ACTIVE

    def __init__(self, rows: Sequences) -> None:
        self._rows = rows

    def attend(self, qkv: Tensor, heads: AttentionSpec, rate: float, bias: Tensor | None) -> Tensor:
        return ACTIVE.attention(qkv, self._rows, heads, rate, bias)

    def attend_rescored(self, qkv: Tensor, heads: AttentionSpec, rate: float, rescore: Rescore) -> Tensor:
        query, key, value = heads.split(self._rows.pad(qkv))
        query, term = rescore(query, key)
        bias = self._rows.key_bias(heads.causal) + term
        return self._rows.unpad(reference.padded_attention(query, key, value, bias, heads, rate))

    def rotate(self, qkv: Tensor, heads: AttentionSpec, theta: float) -> Tensor:
        return ACTIVE.rotate(qkv, self._rows, heads, theta)

    def grid(self) -> tuple[Tensor, Tensor]:
        places = paddle.arange(self._rows.longest)
        return places.unsqueeze(1), places.unsqueeze(0)

    def places(self) -> Tensor:
        return self._rows.device_positions

    def constant(self, array: np.ndarray) -> Tensor:
        return upload(array)

    def row_means(self, x: Tensor) -> Tensor:
        shares = (self._rows.is_real / np.maximum(self._rows.lengths, 1)[:, None]).astype(np.float32)
        return (self._rows.pad(x) * upload(shares[..., None])).sum(axis=1)


class _Padded(Layout):
    operators = PLAIN

    def __init__(self, keep: Tensor, past: Cache | None, present: Cache | None) -> None:
        self._keep, self._past, self._present = keep.astype("float32"), past, present
        self._mask = (1 - self._keep).unsqueeze(1) * HIDDEN_KEY_BIAS
        self._cached, self._layers = past[0][0].shape[1] if past else 0, count()

    def attend(self, qkv: Tensor, heads: AttentionSpec, rate: float, bias: Tensor | None) -> Tensor:
        mask = self._mask if bias is None else self._mask + bias
        query, key, value = self._with_cache(qkv, heads)
        return reference.padded_attention(query, key, value, mask, heads, rate)

    def attend_rescored(self, qkv: Tensor, heads: AttentionSpec, rate: float, rescore: Rescore) -> Tensor:
        query, key, value = self._with_cache(qkv, heads)
        query, term = rescore(query, key)
        return reference.padded_attention(query, key, value, self._mask + term, heads, rate)

    def rotate(self, qkv: Tensor, heads: AttentionSpec, theta: float) -> Tensor:
        return rotate_at(qkv, self._key_places[self._cached :], heads, theta)

    def grid(self) -> tuple[Tensor, Tensor]:
        return self._key_places[self._cached :].unsqueeze(1), self._key_places.unsqueeze(0)

    def places(self) -> Tensor:
        is_real = self._is_real.astype("int64")
        return is_real * self._key_places[self._cached :] + (1 - is_real) * _NO_PLACE

    def constant(self, array: np.ndarray) -> Tensor:
        return paddle.to_tensor(array)

    def row_means(self, x: Tensor) -> Tensor:
        is_real = self._is_real.unsqueeze(2)
        return (x * is_real).sum(axis=1) / is_real.sum(axis=1).clip(min=1)

    @cached_property
    def _key_places(self) -> Tensor:
        return paddle.arange(paddle.shape(self._keep)[2], dtype="int64")

    @cached_property
    def _is_real(self) -> Tensor:
        """[rows, length]: 1 at the tokens that some query sees."""
        return self._keep.max(axis=1)[:, self._cached :]

    def _with_cache(self, qkv: Tensor, heads: AttentionSpec) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = heads.split(qkv)
        if self._present is not None:
            self._present[0].append(key)
            self._present[1].append(value)
        if self._past is not None:
            layer = next(self._layers)
            key = paddle.concat([self._past[0][layer], key], axis=1)
            value = paddle.concat([self._past[1][layer], value], axis=1)
        return query, key, value


def with_neighbours(x: Tensor, places: Tensor, offsets: Iterable[int]) -> Tensor:
    """Join the states of the tokens at `offsets` from each token, with zeros for those beyond its row."""
    parts = []
    for offset in offsets:
        is_in_row = paddle.roll(places, -offset, axis=-1) == places + offset
        parts.append(paddle.roll(x, -offset, axis=-2) * is_in_row.astype(x.dtype).unsqueeze(-1))
    return paddle.concat(parts, axis=-1)

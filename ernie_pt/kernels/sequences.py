"""Where each sequence lies in a flat [tokens, width] array. Only attention needs to know."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import paddle
from numpy.typing import ArrayLike, NDArray
from paddle import Tensor

from ernie_pt.kernels.device import upload

HIDDEN_KEY_BIAS = -10000.0  # upstream's value; finite in fp16, so a row with no key gives no NaN


@dataclass(frozen=True)
class AttentionSpec:
    """The heads of an attention layer: their number and widths, and which keys a query sees."""

    count: int
    key_width: int
    value_width: int
    causal: bool = False
    window: int | None = None
    """If given, the query at i sees only the keys at j with |i - j| <= window."""

    def __post_init__(self) -> None:
        if self.window is not None and self.window < 0:
            raise ValueError(f"a window cannot be negative, as {self.window} is")

    def reach(self, rows: "Sequences") -> tuple[int, int]:
        """Give how many keys before its own a query of these rows may see, and how many after."""
        behind = rows.longest if self.window is None else min(self.window, rows.longest)
        return behind, 0 if self.causal else behind

    def split(self, qkv: Tensor) -> list[Tensor]:
        """Split a joined array's last axis into queries, keys and values."""
        return paddle.split(qkv, [self.count * self.key_width] * 2 + [self.count * self.value_width], axis=-1)


class Sequences:
    """The lengths of the rows that lie end to end in a batch, and the indices that pad and unpad them."""

    def __init__(self, lengths: ArrayLike, multiple: int = 1) -> None:
        """`longest`, to which rows are padded, is rounded up to a `multiple`."""
        self.lengths = np.asarray(lengths, dtype=np.int64)
        self.bounds = np.concatenate([[0], np.cumsum(self.lengths)])
        self.starts = self.bounds[:-1]
        self.longest = -(-int(self.lengths.max()) // multiple) * multiple

    @cached_property
    def positions(self) -> NDArray[np.int64]:
        """The position of each token in its row."""
        return np.arange(self.bounds[-1]) - np.repeat(self.starts, self.lengths)

    @cached_property
    def is_real(self) -> NDArray[np.bool_]:
        """A [rows, longest] mask that is False on padding."""
        return np.arange(self.longest) < self.lengths[:, None]

    @cached_property
    def device_bounds(self) -> Tensor:
        return upload(self.bounds.astype(np.int32))

    @cached_property
    def device_positions(self) -> Tensor:
        return upload(self.positions)

    def pad(self, flat: Tensor) -> Tensor:
        """Pad to [rows, longest, width]. Padding repeats a real token, so it is finite but needs a mask."""
        return paddle.gather(flat, self._token_in_slot).reshape([*self.is_real.shape, -1])

    def unpad(self, padded: Tensor) -> Tensor:
        """Drop the padding, to get [tokens, width] again."""
        return paddle.gather(padded.flatten(0, 1), self._slot_of_token)

    def key_bias(self, causal: bool) -> Tensor:
        """Make the attention mask, to be added to scores of shape [rows, heads, queries, keys]."""
        if not causal:
            return self._padding_bias
        # Padding comes last, so hiding later keys hides it from every real query.
        return paddle.triu(paddle.full([self.longest, self.longest], HIDDEN_KEY_BIAS), diagonal=1)

    @cached_property
    def _padding_bias(self) -> Tensor:
        return upload(np.where(self.is_real, 0, HIDDEN_KEY_BIAS).astype(np.float32)[:, None, None])

    @cached_property
    def _token_in_slot(self) -> Tensor:
        tokens = self.starts[:, None] + np.arange(self.longest)
        return upload(np.where(self.is_real, tokens, 0).ravel())

    @cached_property
    def _slot_of_token(self) -> Tensor:
        return upload(np.flatnonzero(self.is_real))

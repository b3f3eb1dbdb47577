"""Branch-free float32 maths for use inside kernels. The C library's exp and erf would stop vectorisation.

numba's cache does not notice a change to this file: delete `__pycache__` after one.
"""

from typing import Any

import numba
from numba.extending import overload
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint16 as u16
from numpy import uint32 as u32

from ernie_pt.kernels.cpu.jit.cache import cached

# Sums may be reordered, but NaN and infinity must survive: the loop skips a step by them.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
# Wrappers for callers that a function never has would only add to the time of compiling.
_FROM_PYTHON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_FROM_KERNELS: dict[str, Any] = _FROM_PYTHON | {"forceinline": True, "no_cpython_wrapper": True}
inlined: Any = numba.njit(fastmath={"contract"}, **_FROM_KERNELS)
# What kernels call is always inlined. Otherwise the process that compiles them would call another copy than
# the cache holds, which rounds differently, and a machine's first run would not resume bit for bit.
subroutine: Any = numba.njit(fastmath=_FAST_MATH, **_FROM_KERNELS)

RELU, GELU, GELU_TANH = range(3)


def kernel(function: Any) -> Any:
    """Compile a function at its first call, or load it from the cache."""
    return cached(numba.njit(function, nogil=True, fastmath=_FAST_MATH, **_FROM_PYTHON))


@inlined
def span(part: int, parts: int, count: int) -> tuple[int, int]:
    """Give the range of `count` items that one part works on."""
    # With a start known not to be negative, indexing needs no wrap-around test and can be vectorised.
    return max(0, count * part // parts), count * (part + 1) // parts


def stored(value: f32, array: Any) -> Any:
    """Convert `value` to the type of `array`: as it is, or rounded to bf16 if the array is of uint16."""


def loaded(value: Any) -> Any:
    """Convert a value from `stored` back to float32."""


@overload(stored, jit_options={"forceinline": True}, strict=False)
def _stored(value: Any, array: Any) -> Any:
    def to_nearest_even(value: Any, array: Any) -> u16:
        bits = f32(value).view(u32)
        rounded = u32(bits + u32(0x7FFF) + ((bits >> u32(16)) & u32(1))) >> u32(16)
        return u16(rounded) if value == value else u16(0x7FC0)  # the carry could turn a NaN into a zero

    return to_nearest_even if array.dtype == numba.uint16 else lambda value, array: value


@overload(loaded, jit_options={"forceinline": True}, strict=False)
def _loaded(value: Any) -> Any:
    return (
        (lambda value: u32(u32(value) << u32(16)).view(f32)) if value == numba.uint16 else lambda value: value
    )


@inlined
def exp(x: f32) -> f32:
    """Compute e^x for x <= 0. Below e^-60 give 0, because products near the denormal range are very slow."""
    # Adding 1.5 * 2^23 leaves the nearest whole number in the lowest bits, here with the exponent's bias.
    shifted = x * f32(1.442695041) + f32(12582912 + 127)
    r = x - (shifted - f32(12582912 + 127)) * f32(0.69314718056)
    square = r * r  # the terms go in pairs, since one long chain would leave the multipliers waiting
    series = f32(1 / 24) + r * f32(1 / 120) + square * f32(1 / 720)
    series = (f32(1) + r) + square * ((f32(1 / 2) + r * f32(1 / 6)) + square * series)
    value = series * i32(f32(shifted).view(i32) << 23).view(f32)
    return value if x > f32(-60) else x - x


@inlined
def relu(x: f32) -> tuple[f32, f32]:
    """Give the activation's value and its derivative, as `gelu` and `gelu_tanh` do too."""
    return f32(0) if x < 0 else x, f32(1) if x > 0 else f32(0)


@inlined
def gelu(x: f32) -> tuple[f32, f32]:
    # The normal tail by Abramowitz and Stegun 26.2.17, within 7.5e-8.
    density = f32(0.3989422804) * exp(f32(-0.5) * x * x)
    t = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    tail = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = density * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * tail))
    below = tail if x < 0 else f32(1) - tail
    return x * below, below + x * density


@inlined
def gelu_tanh(x: f32) -> tuple[f32, f32]:
    # (1 + tanh u) / 2 is the logistic function of 2u.
    inner = f32(1.5957691216) * (x + f32(0.044715) * x * x * x)
    small = exp(-abs(inner))
    gate = (small if inner < 0 else f32(1)) / (f32(1) + small)
    steepness = f32(1.5957691216) * (f32(1) + f32(0.134145) * x * x)
    return x * gate, gate + x * gate * (f32(1) - gate) * steepness


@inlined
def _mix(bits: Any) -> u32:
    bits = u32(bits)
    bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
    bits = u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
    return u32(bits ^ (bits >> u32(16)))


@inlined
def dropout_key(seed: int, row: int) -> u32:
    """Hash the seed and the row into the key of that row's dropout."""
    return _mix(_mix(row) + seed)


@inlined
def dropout_factor(key: u32, column: int, rate: float) -> f32:
    """Give 0 or 1 / (1 - rate) from a hash, so that the backward pass need not store the mask."""
    dropped = _mix(key + u32(u32(column) * u32(0x9E3779B9))) < u32(rate * 2.0**32)
    return f32(0) if dropped else f32(1 / (1 - rate))


@inlined
def whole_vectors(count: int) -> int:
    """Round up to whole SIMD vectors. A loop's scalar tail costs a short row as much as all the rest."""
    return (count + 15) // 16 * 16


@inlined
def largest(values: Any) -> f32:
    """Find the maximum by comparing as integers, since a float one that respects NaN is not vectorised."""
    best = i32(-(2**31))
    for index in range(values.size):
        bits = f32(values[index]).view(i32)
        best = max(best, i32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return i32(best ^ ((best >> 31) & 0x7FFFFFFF)).view(f32)

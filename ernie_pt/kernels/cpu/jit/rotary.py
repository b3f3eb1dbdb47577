"""Rotary positions on the flat array."""

from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.scalar import kernel, span


@kernel
def rotate(
    part: int, parts: int, qkv: Array, positions: Array, heads: int, cos: Array, sin: Array, out: Array
) -> None:
    """Turn the queries and keys by the tables' rows at `positions`, and copy the values."""
    start, stop = span(part, parts, len(qkv))
    half = cos.shape[1]
    for row in range(start, stop):
        along, across = cos[positions[row]], sin[positions[row]]
        for at in range(0, 4 * heads * half, 2 * half):
            first, second = qkv[row, at:], qkv[row, at + half :]
            new_first, new_second = out[row, at:], out[row, at + half :]
            # In two loops, because one with both stores is not vectorised for a short head.
            for column in range(half):
                new_first[column] = first[column] * along[column] - second[column] * across[column]
            for column in range(half):
                new_second[column] = second[column] * along[column] + first[column] * across[column]
        values, target = qkv[row, 4 * heads * half :], out[row, 4 * heads * half :]
        for column in range(values.size):
            target[column] = values[column]

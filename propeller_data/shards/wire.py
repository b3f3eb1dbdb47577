"""Protobuf's integer lists, encoded and decoded for many sentences at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from propeller_data.ragged import offsets_of

FIELD_1, FIELD_2, FIELD_3 = 0x0A, 0x12, 0x1A
"""The tags of length-prefixed fields."""
_LONGEST_VARINT = 10


def field(tag: int, payload: bytes) -> bytes:
    """Encode a length-prefixed field."""
    header = bytearray([tag])
    size = len(payload)
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    header.append(size)
    return bytes(header) + payload


def encode_features(
    values: NDArray[np.integer], lengths: NDArray[np.integer]
) -> tuple[bytes, NDArray[np.int64]]:
    """Encode a `FeatureList`'s body, with one `Int64List` of each length, and give each one's offset."""
    body, value_offsets = _encode_varints(values)
    packed_sizes = np.diff(value_offsets[offsets_of(lengths)])
    list_sizes = 1 + _varint_sizes(packed_sizes) + packed_sizes
    feature_sizes = 1 + _varint_sizes(list_sizes) + list_sizes
    header_values = np.empty((len(lengths), 6), np.int64)
    header_values[:, 0::2] = FIELD_1, FIELD_3, FIELD_1
    header_values[:, 1::2] = np.stack([feature_sizes, list_sizes, packed_sizes], axis=1)
    headers, header_offsets = _encode_varints(header_values.ravel())
    header_sizes = np.diff(header_offsets[::6])

    run_sizes = np.stack([header_sizes, packed_sizes], axis=1).ravel()
    in_header = np.repeat(np.tile([True, False], len(lengths)), run_sizes)
    encoded = np.empty(len(in_header), np.uint8)
    encoded[in_header] = headers
    encoded[~in_header] = body
    return encoded.tobytes(), offsets_of(header_sizes + packed_sizes)


def decode_features(features: Sequence[bytes]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Decode `Feature`s into their values, end to end, and how many each has, or raise `ValueError`.

    A feature is itself a series of varints: tag, size, tag, size, values. Its last two or all four header
    varints may be absent if it has no values.
    """
    sizes = np.fromiter(map(len, features), np.int64, len(features))
    data = np.frombuffer(b"".join(features), np.uint8)
    byte_offsets = offsets_of(sizes)
    if (data[byte_offsets[1:][sizes > 0] - 1] > 0x7F).any():
        raise ValueError("a number is cut short")
    values, last_bytes = _decode_varints(data)
    offsets = np.searchsorted(last_bytes, byte_offsets)
    counts = np.diff(offsets)
    if ((counts == 1) | (counts == 3)).any():
        raise ValueError("a sentence is not a list of integers")

    is_value = np.ones(len(values), bool)
    for depth, tag in ((0, FIELD_3), (2, FIELD_1)):
        present = counts > depth
        at = offsets[:-1][present] + depth
        bytes_left = byte_offsets[1:][present] - last_bytes[at + 1] - 1
        if (values[at] != tag).any() or (values[at + 1] != bytes_left).any():
            raise ValueError("a sentence is not a packed list of integers")
        is_value[at] = is_value[at + 1] = False
    return values[is_value], np.maximum(counts - 4, 0)


def _varint_sizes(values: NDArray[np.integer]) -> NDArray[np.uint8]:
    sizes = np.ones(len(values), np.uint8)
    for bits in range(7, int(values.max(initial=0)).bit_length(), 7):
        sizes += values >= 1 << bits
    return sizes


def _encode_varints(values: NDArray[np.integer]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    if values.min(initial=0) < 0:
        values = values.astype(np.int64).view(np.uint64)
    sizes = _varint_sizes(values)
    offsets = offsets_of(sizes)
    encoded = np.empty(offsets[-1], np.uint8)
    at = offsets[:-1]
    while len(values):
        continues = values > 0x7F
        encoded[at] = values.astype(np.uint8) | continues.view(np.uint8) << 7
        longer = np.flatnonzero(continues)
        values, at = values[longer] >> 7, at[longer] + 1
    return encoded, offsets


def _decode_varints(data: NDArray[np.uint8]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Decode the values, and give the index of each one's last byte, which has its highest bits."""
    continues = data > 0x7F
    last_bytes = np.flatnonzero(~continues)
    # Nearly all take one or two bytes. Work those out at every byte, which is faster than picking them.
    short = data.astype(np.uint16)
    short[1:] += continues[:-1] * (short[1:] * np.uint16(0x7F) + (data[:-1] & 0x7F))
    values = short.take(last_bytes).astype(np.int32)

    at = np.flatnonzero(continues[:-2] & continues[1:-1] & ~continues[2:])
    longer = np.searchsorted(last_bytes, at)
    partial = values[longer].astype(np.int64)
    for _ in range(2, _LONGEST_VARINT):
        if not len(longer):
            break
        partial = partial << 7 | data[at] & 0x7F
        values[longer] = partial
        at -= 1
        unfinished = continues[at]  # index -1 is the last byte of all, which ends a varint
        if (values[longer] != partial)[~unfinished].any():
            raise ValueError("a number does not fit in 32 bits")
        longer, at, partial = longer[unfinished], at[unfinished], partial[unfinished]
    if len(longer):
        raise ValueError("a number has no end")
    return values, last_bytes

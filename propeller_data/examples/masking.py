"""Chooses what to predict in each row, and hides it."""

import numpy as np
from numpy.typing import NDArray

from propeller_data.options import ExampleOptions
from propeller_data.ragged import concatenated_ranges, offsets_of
from propeller_data.tokens import TokenSpace

Indices = NDArray[np.int64]
_LONG_UNIT = (16, 32)
"""A unit is masked token by token if it is longer than the first and half its row, or than the second."""


class Masker:
    """The masking of tokens, units or spans. Of those chosen, 80% become MASK, 10% random and 10% stay."""

    def __init__(self, options: ExampleOptions, space: TokenSpace) -> None:
        self._options = options
        self._mask_id = space.mask_id
        self._is_ordinary = np.ones(space.size, bool)
        self._is_ordinary[list(space.special_ids)] = False
        self._ordinary_ids = np.flatnonzero(self._is_ordinary)

    def draw(
        self,
        token_ids: NDArray[np.integer],
        starts_unit: NDArray[np.bool_],
        row_offsets: Indices,
        second_segments: Indices,
        rng: np.random.Generator,
    ) -> tuple[Indices, Indices]:
        """Choose the positions to predict, and return them with the id that the model sees at each."""
        # From here on, offsets count only the tokens that may be targets.
        positions = np.flatnonzero(self._is_ordinary.take(token_ids))
        if not len(positions) or not self._options.mask_rate:
            return positions[:0], positions[:0]
        rows = np.searchsorted(positions, row_offsets)
        if self._options.masking == "token":
            units = np.arange(len(positions) + 1)
        else:
            units = self._units(np.cumsum(starts_unit, dtype=np.int32).take(positions), rows)
        if self._options.masking == "span":
            units = self._spans(units, np.append(rows, np.searchsorted(positions, second_segments)), rng)

        chosen = self._choose(np.searchsorted(units, rows), np.diff(rows), rng)
        lengths = units[chosen + 1] - units[chosen]
        targets = positions[concatenated_ranges(units[chosen], lengths)]
        treatment = np.repeat(rng.random(len(chosen)), lengths)
        shown = np.where(treatment < 0.8, self._mask_id, token_ids[targets].astype(np.int64))
        replaced = np.flatnonzero(treatment >= 0.9)
        shown[replaced] = self._ordinary_ids[rng.integers(len(self._ordinary_ids), size=len(replaced))]
        return targets, shown

    def _units(self, unit_numbers: NDArray[np.int32], rows: Indices) -> Indices:
        """Find where each masking unit starts, and then the end. A very long unit is split into tokens."""
        starts = np.ones(len(unit_numbers) + 1, bool)
        starts[1:-1] = unit_numbers[1:] != unit_numbers[:-1]
        units = np.flatnonzero(starts)
        lengths = np.diff(units)
        long = np.flatnonzero(lengths > _LONG_UNIT[0])
        row_lengths = np.diff(rows)[np.searchsorted(rows, units[long], "right") - 1]
        long = long[lengths[long] > np.clip(row_lengths // 2, *_LONG_UNIT)]
        if not len(long):
            return units
        starts[concatenated_ranges(units[long], lengths[long])] = True
        return np.flatnonzero(starts)

    def _spans(self, units: Indices, segment_edges: Indices, rng: np.random.Generator) -> Indices:
        """Group units into runs within a segment, whose length n has a chance proportional to 1/n."""
        odds = np.cumsum(1 / np.arange(1, self._options.max_span + 1))
        firsts = offsets_of(1 + np.searchsorted(odds, rng.random(len(units)) * odds[-1]))
        starts = np.zeros(len(units), bool)
        starts[firsts[firsts < len(units)]] = True
        starts[np.searchsorted(units, segment_edges)] = True
        return units[np.flatnonzero(starts)]

    def _choose(self, row_units: Indices, row_tokens: Indices, rng: np.random.Generator) -> Indices:
        """Draw the units to mask. All in a row have the same chance, so short ones are not favoured."""
        counts = np.diff(row_units)
        # Each row gets one unit. Where that is above the rate, the longer rows make up for it.
        more = self._options.mask_rate * counts - 1
        more_tokens = more * row_tokens / np.maximum(counts, 1)
        spare = more_tokens[more > 0].sum()
        scale = max(more_tokens.sum(), 0) / spare if spare else 0
        wanted = 1 + scale * np.maximum(more, 0) + rng.random(len(counts))
        taken = np.minimum(wanted.astype(np.int64), counts)
        # One sort shuffles within every row: the row is in a key's high bits, and the unit in its low ones.
        unit_bits, row_bits = int(row_units[-1]).bit_length(), len(counts).bit_length()
        keys = rng.integers(1 << (63 - row_bits - unit_bits), size=row_units[-1]) << unit_bits
        keys |= np.arange(row_units[-1])
        keys |= np.repeat(np.arange(len(counts)) << (63 - row_bits), counts)
        keys.sort()
        return keys[concatenated_ranges(row_units[:-1], taken)] & ((1 << unit_bits) - 1)

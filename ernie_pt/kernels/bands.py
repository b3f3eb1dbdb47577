"""Lays attention within a window out as many short rows, for a kernel that knows masks and no windows."""

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, AttentionSpec, Sequences

BAND_QUERIES = 128


class Bands:
    """Cuts the flat tokens into runs of queries, wherever rows begin. Each run has the keys around it."""

    def __init__(self, rows: Sequences, heads: AttentionSpec, multiple: int) -> None:
        """The number of a band's keys is rounded up to a `multiple`."""
        self.tokens = int(rows.bounds[-1])
        behind, ahead = heads.reach(rows)
        firsts = np.arange(0, self.tokens, BAND_QUERIES)[:, None]
        queries = np.minimum(firsts + np.arange(BAND_QUERIES), self.tokens - 1)
        keys = firsts - behind + np.arange(-(-(behind + BAND_QUERIES + ahead) // multiple) * multiple)
        self._queries, self._keys = (
            upload(each.clip(0, self.tokens - 1).ravel()) for each in (queries, keys)
        )
        self._count = len(firsts)

        before = rows.positions[queries]
        after = np.repeat(rows.lengths, rows.lengths)[queries] - 1 - before
        lowest, highest = queries - np.minimum(before, behind), queries + np.minimum(after, ahead)
        seen = upload(keys[:, None, None])
        hidden = (seen < upload(lowest[:, None, :, None])) | (seen > upload(highest[:, None, :, None]))
        self.mask = hidden.astype("float32") * HIDDEN_KEY_BIAS
        """To be added to scores of shape [bands, heads, queries, keys]."""

    def gather(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Copy [tokens, width] arrays to [bands, queries or keys, width]."""
        sources = ((query, self._queries), (key, self._keys), (value, self._keys))
        return [paddle.gather(each, at).reshape([self._count, -1, each.shape[-1]]) for each, at in sources]

    def join(self, banded: Tensor) -> Tensor:
        """Lay the bands' results end to end again."""
        return banded.flatten(0, 1)[: self.tokens]

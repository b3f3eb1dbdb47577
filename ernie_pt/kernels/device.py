"""Arrays to the device, without making the host wait for it."""

from collections.abc import Sequence

import numpy as np
import paddle
from numpy.typing import ArrayLike, NDArray
from paddle import Tensor


def upload(values: ArrayLike | Tensor) -> Tensor:
    """On a GPU, `paddle.to_tensor` alone would wait for all the work that is queued there."""
    if isinstance(values, Tensor):
        return values
    if not paddle.device.get_device().startswith("gpu"):
        return paddle.to_tensor(values)
    # Paddle keeps the pinned memory until the compute stream has passed the copy. On a stream of its own
    # the copy would lose that guard, to gain microseconds.
    return paddle.to_tensor(values, place=paddle.CUDAPinnedPlace()).cuda(blocking=False)


def upload_together(vectors: Sequence[NDArray[np.integer]]) -> list[Tensor]:
    """As int64 tensors, in one copy."""
    joined = upload(np.concatenate(vectors, dtype=np.int64))
    return paddle.split(joined, [len(vector) for vector in vectors])

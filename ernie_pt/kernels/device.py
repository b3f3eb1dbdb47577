"""The device that Paddle runs on: its threads, its memory, and copies to it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import paddle
from numpy.typing import ArrayLike, NDArray
from paddle import Tensor

from ernie_pt.host.cpu import default_threads

_threads: int | None = None


def on_cuda() -> bool:
    return paddle.device.get_device().startswith("gpu")


@cache
def cuda_capability() -> tuple[int, int]:
    """Give the compute capability of this process's GPU."""
    return paddle.device.cuda.get_device_capability()


def set_threads(count: int | None = None) -> int:
    """Give Paddle `count` CPU threads, or else this rank's share of the cores, and return the number."""
    global _threads
    _threads = count or default_threads()
    paddle.base.core.set_num_threads(_threads)
    return _threads


def ensure_threads() -> None:
    """Apply the default thread count unless one has been set. Left alone, Paddle uses one thread."""
    if _threads is None:
        set_threads()


def device_peak_bytes() -> int:
    """Return the most GPU memory that this process has reserved; 0 on the CPU."""
    return paddle.device.cuda.max_memory_reserved() if on_cuda() else 0


def upload(values: ArrayLike | Tensor) -> Tensor:
    """Copy values to the device, without waiting for a GPU's queued work as `paddle.to_tensor` does."""
    if isinstance(values, Tensor):
        return values
    if not on_cuda():
        return paddle.to_tensor(values)
    # Paddle keeps the pinned memory until the compute stream has passed the copy. On a stream of its own
    # the copy would lose that guard, to gain microseconds.
    return paddle.to_tensor(values, place=paddle.CUDAPinnedPlace()).cuda(blocking=False)


def upload_together(vectors: Sequence[NDArray[np.integer]]) -> list[Tensor]:
    """Upload vectors as int64 tensors, in one copy."""
    joined = upload(np.concatenate(vectors, dtype=np.int64))
    return paddle.split(joined, [len(vector) for vector in vectors])

"""The processes of a run, and the few ways in which they talk."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import paddle
import paddle.distributed as dist

from ernie_pt.errors import InputError
from ernie_pt.kernels.device import upload
from ernie_pt.train.parallel.watchdog import WATCHDOG

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @classmethod
    def from_launcher(cls) -> "Ranks":
        return cls(int(os.environ.get("PADDLE_TRAINER_ID", 0)), int(os.environ.get("PADDLE_TRAINERS_NUM", 1)))

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share_a_node(self) -> bool:
        """Tell whether there are several ranks, and one launcher started them all."""
        return self.count > 1 and os.environ.get("PADDLE_LOCAL_SIZE") == str(self.count)

    def connect(self) -> None:
        """Join the other ranks. Prepare first: from here on, gloo gives up on a rank that is 30 s late."""
        if self.count > 1:  # with one process every collective raises
            if paddle.device.get_device() == "cpu":
                # The launcher sets this only if CUDA_VISIBLE_DEVICES names no GPU, whatever the build.
                os.environ.setdefault("PADDLE_DISTRI_BACKEND", "gloo")
            dist.init_parallel_env()

    def sum_tensor(self, tensor: paddle.Tensor) -> paddle.Tensor:
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def sum(self, values: Mapping[str, float]) -> dict[str, float]:
        """Sum numbers over the ranks, which must all give the same names in the same order."""
        totals = np.array(list(values.values()), np.float64)
        if self.count > 1:
            with WATCHDOG.meeting():
                totals = self.sum_tensor(paddle.to_tensor(totals)).numpy()
        return dict(zip(values, totals.tolist(), strict=True))

    def sum_with(
        self, vector: paddle.Tensor, values: Mapping[str, float]
    ) -> tuple[list[float], dict[str, float]]:
        """Sum a vector on the device and some numbers on the host, in one meeting and one wait."""
        if self.count == 1:
            return vector.numpy().tolist(), dict(values)
        joined = vector.astype("float64")
        if values:
            joined = paddle.concat([joined, upload(np.array(list(values.values()), np.float64))])
        with WATCHDOG.meeting():
            totals, size = self.sum_tensor(joined).numpy().tolist(), vector.shape[0]
        return totals[:size], dict(zip(values, totals[size:], strict=True))

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        values: list[T] = []
        with WATCHDOG.meeting():
            dist.all_gather_object(values, value)
        return values

    def merge(self, own: Mapping[str, T]) -> dict[str, T]:
        return {key: value for each in self.gather(own) for key, value in each.items()}

    def spread(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Send the leader's arrays to every rank, one at a time, since no device may have room for all."""
        if self.count == 1:
            return arrays
        layouts = self.gather({name: (array.shape, array.dtype) for name, array in arrays.items()})[0]
        for name, (shape, dtype) in layouts.items():
            array = arrays[name] if self.is_leader else np.empty(shape, dtype)
            if array.size:
                content = paddle.to_tensor(array.reshape(-1).view(np.uint8))  # gloo lacks some types
                dist.broadcast(content, src=0)
                array = array if self.is_leader else content.numpy().view(dtype).reshape(shape)
                WATCHDOG.note_progress()
            arrays[name] = array
        return arrays

    def agree(self, failure: Exception | None) -> None:
        """If any rank has met bad input, raise that on all of them."""
        for each in self.gather(failure):
            if each is not None:
                raise each

    def on_leader(self, work: Callable[[], T]) -> T:
        """Run `work` on the leader alone, however long it takes, and share its result or refusal."""
        if self.count == 1:
            return work()
        with ThreadPoolExecutor(1, initializer=_take_own_device) as pool:
            running = [pool.submit(work)] if self.is_leader else []
            # The ranks meet every second meanwhile, so that no collective times out.
            while self.sum({"busy": len(wait(running, timeout=1).not_done)})["busy"]:
                pass
        result: Any = None
        failure = None
        try:
            result = running[0].result() if running else None
        except (InputError, OSError) as error:
            failure = error
        self.agree(failure)
        return self.gather(result)[0]


def _take_own_device() -> None:
    """Move a new thread from GPU 0 to this rank's. Every operator does that, and `numpy()` does not."""
    paddle.zeros([1])

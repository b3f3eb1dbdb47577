"""Reads the memory in which a run's tensors live: the GPU's, or else the host's."""

from dataclasses import dataclass

import paddle

from ernie_pt.host import memory
from ernie_pt.kernels.device import on_cuda


@dataclass(frozen=True)
class Room:
    """Sizes in bytes, for this process."""

    used: int
    usable: int
    """What it can reach now."""
    most: int
    """What it could not pass even with the machine to itself."""


def room() -> Room:
    if on_cuda():
        total = paddle.device.cuda.get_device_properties().total_memory
        return Room(paddle.device.cuda.memory_allocated(), total, total)
    return Room(memory.resident_bytes(), memory.usable_bytes(), memory.most_bytes())


def reset_peak() -> None:
    if on_cuda():
        paddle.device.cuda.reset_max_memory_allocated()
    else:
        paddle.base.core.host_memory_stat_reset_peak_value("Allocated", 0)


def peak() -> int:
    """Give the most bytes that tensors have held since `reset_peak`."""
    if on_cuda():
        return paddle.device.cuda.max_memory_allocated()
    return paddle.base.core.host_memory_stat_peak_value("Allocated", 0)

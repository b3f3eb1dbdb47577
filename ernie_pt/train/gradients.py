"""Averages gradients over ranks: through Paddle's own engine or, on one machine's CPU, through memory."""

import ctypes
import math
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import paddle
import paddle.distributed as dist
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ernie_pt.kernels.device import on_cuda
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.parallel.shared_memory import SharedAverage, Vector
from ernie_pt.train.parallel.watchdog import WATCHDOG
from ernie_pt.train.stage import Stage


class Reducer:
    """Reduces after the backward passes, which is right whichever parameters each rank used."""

    def __init__(self, stage: Stage, ranks: Ranks, shared: SharedAverage | None = None) -> None:
        self.objective, self._shared = stage.objective, shared
        self._parameters, self._ranks = stage.parameters, ranks
        self._uses_all = stage.uses_every_parameter
        if ranks.count > 1:
            for parameter in self._parameters.values():
                dist.broadcast(parameter, src=0)

    def micro_batch(self, is_last: bool) -> AbstractContextManager[None]:
        WATCHDOG.note_progress()  # a step of many passes may be long
        return nullcontext()

    def finish(self) -> None:
        if self._ranks.count == 1:
            return
        users: dict[str, float] = dict.fromkeys(self._parameters, 1)
        if not self._uses_all:  # asking costs a wait for the device
            users = self._ranks.sum({path: each.grad is not None for path, each in self._parameters.items()})
        used = [self._parameters[path] for path, count in users.items() if count]
        # Fleet's all-reduce is right only if every rank has the same gradients.
        for parameter in used:
            if parameter.grad is None:
                parameter.sum().backward(paddle.zeros([]))
        if self._shared:
            self._shared.average([_gradient_memory(parameter) for parameter in used])
        else:
            fused_allreduce_gradients(used, None)


def _gradient_memory(parameter: paddle.Tensor) -> Vector:
    """View an fp32 gradient's own memory, which `numpy()` would copy."""
    if not parameter.grad.is_contiguous():
        parameter.grad = parameter.grad.contiguous()
    count = math.prod(parameter.shape)
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(parameter.grad.data_ptr()))


class OverlappedReducer(Reducer):
    """Reduces during the last backward pass. It is silently wrong if the trained parameters change."""

    def __init__(self, stage: Stage) -> None:
        self.objective = paddle.DataParallel(stage.objective)

    def micro_batch(self, is_last: bool) -> AbstractContextManager[None]:
        reducing = super().micro_batch(is_last)
        return reducing if is_last else self.objective.no_sync()

    def finish(self) -> None:
        """Do nothing, as the backward pass has reduced the gradients."""


def make_reducer(stage: Stage, ranks: Ranks, is_only_stage: bool) -> Reducer:
    is_fp32 = all(each.dtype == paddle.float32 for each in stage.parameters.values())
    if ranks.share_a_node() and not on_cuda() and is_fp32 and (shared := SharedAverage.open(ranks)):
        return Reducer(stage, ranks, shared)  # an overlap would only take the cores from the backward pass
    overlap = ranks.count > 1 and is_only_stage and stage.uses_every_parameter
    return OverlappedReducer(stage) if overlap else Reducer(stage, ranks)

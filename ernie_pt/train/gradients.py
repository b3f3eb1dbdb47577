"""Averages gradients over ranks, through Paddle's own engine."""

from contextlib import AbstractContextManager, nullcontext

import paddle
import paddle.distributed as dist
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.parallel.watchdog import WATCHDOG
from ernie_pt.train.stage import Stage


class Reducer:
    """Reduces after the backward passes, which is right whichever parameters each rank used."""

    def __init__(self, stage: Stage, ranks: Ranks) -> None:
        self.objective = stage.objective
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
        fused_allreduce_gradients(used, None)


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
    overlap = ranks.count > 1 and is_only_stage and stage.uses_every_parameter
    return OverlappedReducer(stage) if overlap else Reducer(stage, ranks)

"""Fleet's first stage of sharding: each rank keeps the moments of its own share of the parameters."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import Tensor
from paddle.distributed import fleet
from paddle.distributed.fleet.meta_optimizers.dygraph_optimizer import DygraphShardingOptimizer

from ernie_pt.train.optim.optimizer import Optimizer, OptimizerSettings
from ernie_pt.train.parallel.ranks import Ranks


class ShardedOptimizer(Optimizer):
    """Fleet deals out the parameters, has each rank update its own, and broadcasts the results.

    Gradients are reduced as usual: Fleet's reduction does not overlap, and keeps idle heads moving.
    """

    def __init__(self, parameters: Mapping[str, Tensor], settings: OptimizerSettings, ranks: Ranks) -> None:
        super().__init__(parameters, settings)
        self._ranks = ranks
        self._parameter_list = list(parameters.values())  # Fleet narrows it to this rank's share
        self._fleet = DygraphShardingOptimizer(self, _sharding_group(ranks.count))
        own = {id(parameter) for parameter in self._parameter_list}
        self._own = [path for path, parameter in parameters.items() if id(parameter) in own]

    def own_paths(self) -> list[str]:
        return self._own

    def update(self, rate: float, gradient_norm: float, loss_scale: float) -> None:
        self._arguments = (rate, gradient_norm, loss_scale)
        self._fleet.step()

    def _apply_optimize(self, **_: Any) -> None:
        """Update this rank's parameters. Fleet calls it."""
        super().update(*self._arguments)

    def arrays(self) -> dict[str, np.ndarray]:
        """Collect all the moments on the leader, as if they were not sharded. Every rank must call it."""
        arrays = {}
        counts = self._ranks.gather({path: moments.updates for path, moments in self._moments.items()})
        for owner, updates in enumerate(counts):
            for path, count in updates.items():
                arrays[f"updates/{path}"] = np.array([count])
                for kind in ("mean", "square"):  # one at a time, since no device may have room for all
                    is_own = owner == self._ranks.rank
                    shape = self.parameters[path].shape
                    moment = getattr(self._moments[path], kind) if is_own else paddle.empty(shape)
                    dist.broadcast(moment, src=owner)
                    if self._ranks.is_leader:
                        arrays[f"{kind}/{path}"] = moment.numpy()
        return arrays


@cache
def _sharding_group(ranks: int) -> Any:
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": 1, "sharding_degree": ranks}
    strategy.hybrid_configs["sharding_configs"].use_reduce_avg = False  # unused, and gloo warns of it
    fleet.init(is_collective=True, strategy=strategy, log_level=logging.WARNING)
    return fleet.get_hybrid_communicate_group()

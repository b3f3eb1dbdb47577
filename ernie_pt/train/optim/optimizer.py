"""Clipping and the weight update, with moments kept by parameter path."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.layers import AdamStep, Slot, squared_norm
from ernie_pt.runs.options import OptimizerOptions
from ernie_pt.train.optim.rules import RULES


@dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    weight_decay: float
    betas: tuple[float, float]
    clip_norm: float
    clip_tensor_norm: float = 0.0
    rule: str = "adamw"
    """A key of `RULES`."""
    rate_factors: Mapping[str, float] = field(default_factory=dict)
    """By parameter path, for those whose rate is not the schedule's own."""

    @classmethod
    def from_options(cls, options: OptimizerOptions, **more: Any) -> "OptimizerSettings":
        return cls(
            weight_decay=options.wd,
            betas=options.betas,
            clip_norm=options.clip_norm,
            clip_tensor_norm=options.clip_tensor_norm,
            **more,
        )

    @property
    def moments_per_weight(self) -> int:
        return 2 if RULES[self.rule].has_moments else 0


@dataclass
class _Moments:
    mean: Tensor
    square: Tensor
    updates: int = 0


@dataclass
class Optimizer:
    parameters: Mapping[str, Tensor]
    settings: OptimizerSettings
    _moments: dict[str, _Moments] = field(default_factory=dict)

    def own_paths(self) -> list[str]:
        """Name the parameters that this rank updates."""
        return list(self.parameters)

    def squared_gradient_norm(self) -> Tensor:
        gradients = [gradient for each in self.parameters.values() if (gradient := each.grad) is not None]
        return ACTIVE.squared_norm(*gradients) if gradients else paddle.zeros([])

    @paddle.no_grad()
    def update(self, rate: float, gradient_norm: float, loss_scale: float) -> None:
        """Clip and update the parameters that have a gradient. `gradient_norm` is without the loss scale."""
        settings, betas = self.settings, (self.settings.betas[0], self.settings.betas[1])
        clip = settings.clip_norm / max(gradient_norm, settings.clip_norm) if settings.clip_norm else 1.0
        rule, scale = RULES[settings.rule], clip / loss_scale
        # A GPU stands idle from the wait until the first update is queued, so this loop does little.
        groups: dict[tuple[int, float, float], list[Slot]] = defaultdict(list)
        for path, parameter, factor, decay in self._own_parameters:
            if (gradient := parameter.grad) is None:
                continue
            if settings.clip_tensor_norm:
                _clip_tensor(gradient, settings.clip_tensor_norm / scale)
            moments = self._moments.get(path) or self._new_moments(path)
            moments.updates += 1
            groups[moments.updates, factor, decay].append((parameter, gradient, moments.mean, moments.square))
        for (updates, factor, decay), slots in groups.items():
            rule.apply(slots, AdamStep(updates, rate * factor, betas, rule.epsilon, decay, scale))

    def start_moments(self) -> None:
        """Make all moments now. Made during the first step, they would split the memory that steps reuse."""
        for path in self.own_paths():
            if path not in self._moments:
                self._new_moments(path)

    def _new_moments(self, path: str) -> _Moments:
        """Start a parameter's moments. Those of a rule without any are empty, and are not kept."""
        if not self.settings.moments_per_weight:
            return _Moments(paddle.empty([0]), paddle.empty([0]))
        shape = self.parameters[path].shape
        self._moments[path] = _Moments(paddle.zeros(shape), paddle.zeros(shape))
        return self._moments[path]

    @cached_property
    def _own_parameters(self) -> list[tuple[str, Tensor, float, float]]:
        """The parameters that this rank updates, each with its path, rate factor and weight decay."""
        listed = []
        for path in self.own_paths():
            parameter = self.parameters[path]
            decay = self.settings.weight_decay if parameter.ndim > 1 else 0.0  # vectors are biases and norms
            listed.append((path, parameter, self.settings.rate_factors.get(path, 1.0), decay))
        return listed

    def clear_gradients(self) -> None:
        for parameter in self.parameters.values():
            parameter.clear_gradient(False)  # zeros would keep an idle head moving

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {}
        for path, moments in self._moments.items():
            arrays[f"mean/{path}"], arrays[f"square/{path}"] = moments.mean.numpy(), moments.square.numpy()
            arrays[f"updates/{path}"] = np.array([moments.updates])
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for path in self.own_paths():
            if f"updates/{path}" in arrays:
                mean, square = (paddle.to_tensor(arrays[f"{kind}/{path}"]) for kind in ("mean", "square"))
                self._moments[path] = _Moments(mean, square, int(arrays[f"updates/{path}"][0]))


def _clip_tensor(gradient: Tensor, limit: float) -> None:
    """Scale a gradient down to a norm of `limit`, in place and without waiting for the device."""
    gradient.divide_((squared_norm(gradient).sqrt() / limit).clip(min=1.0))

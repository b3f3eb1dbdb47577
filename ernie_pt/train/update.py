"""One update, from micro-batches to new weights."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle

from ernie_pt.kernels.precision import Precision
from ernie_pt.runs.state import RunState
from ernie_pt.train.feed import fetch
from ernie_pt.train.gradients import make_reducer
from ernie_pt.train.objective import Preview, Term
from ernie_pt.train.optim.optimizer import Optimizer
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.parallel.watchdog import WATCHDOG
from ernie_pt.train.stage import Stage
from propeller_data.protocol import Step


@dataclass(frozen=True)
class Pending:
    """A step whose passes are queued on the device."""

    stage_step: int
    terms: dict[str, Term]
    counts: Mapping[str, float]
    sums: paddle.Tensor
    squared_norm: paddle.Tensor
    loss_scale: float


@dataclass(frozen=True)
class Outcome:
    """A step that has been taken."""

    step: Step
    counts: Mapping[str, float]
    """Its `Fetched.numbers`, summed over ranks."""
    rate: float
    applied: bool
    """False if the update was skipped, because a loss or a gradient was not finite."""
    votes: Mapping[str, float]
    """The ranks' votes, summed."""


class Updater:
    """Trains the parameters of one stage."""

    def __init__(
        self,
        stage: Stage,
        ranks: Ranks,
        precision: Precision,
        seed: int,
        is_only_stage: bool,
        shard_optimizer: bool = False,
    ) -> None:
        self._stage, self._ranks, self._precision, self._seed = stage, ranks, precision, seed
        trained = {id(parameter) for parameter in stage.parameters.values()}
        for parameter in stage.objective.parameters():
            parameter.trainable = id(parameter) in trained
        self._reducer = make_reducer(stage, ranks, is_only_stage)
        self.optimizer = Optimizer(stage.parameters, stage.optimizer)
        if shard_optimizer and ranks.count > 1:
            from ernie_pt.train.optim.sharded import ShardedOptimizer

            self.optimizer = ShardedOptimizer(stage.parameters, stage.optimizer, ranks)
        precision.weights_changed()

    def take_steps(
        self,
        steps: Iterator[Step],
        state: RunState,
        first_step: int = 0,
        vote: Callable[[], dict[str, float]] = dict,
    ) -> Iterator[Outcome]:
        """Train to the end of the stage, which began after `first_step`, and yield after each step.

        The next step's counts and the result of `vote` are summed over ranks along with the losses.
        """
        stage, end = self._stage, first_step + self._stage.steps
        if stage.uses_every_parameter:
            self.optimizer.start_moments()
        fetched = fetch(steps, stage, state.step - first_step)
        totals = self._ranks.sum(fetched.numbers)
        while state.step < end:
            step, counts = fetched.checked(totals, self._ranks), totals
            pending = self.begin(step.batches, counts, state.step - first_step, state)
            if state.step + 1 < end:  # while the device works
                fetched = fetch(steps, stage, state.step + 1 - first_step)
            votes = vote()
            rate, applied, totals = self.finish(pending, state, fetched.numbers | votes)
            yield Outcome(step, counts, rate, applied, {name: totals[name] for name in votes})

    def begin(
        self, batches: list[Any], counts: Mapping[str, float], stage_step: int, state: RunState
    ) -> Pending:
        """Queue the passes and the reduction without waiting for the device. `counts` are global."""
        self._stage.objective.begin_step(stage_step)
        self._preview(batches, state.step)
        terms = self._stage.objective.terms(stage_step)
        loss_scale = state.loss_scale if self._precision.needs_loss_scale else 1.0
        sums = paddle.zeros([len(terms)])
        for index, batch in enumerate(batches):
            self._seed_dropout(state.step, index)
            with self._reducer.micro_batch(is_last=index == len(batches) - 1):
                # Paddle's reducers average over ranks, but the counts are already global.
                sums += self._backward(batch, terms, counts, loss_scale * self._ranks.count)
        self._reducer.finish()
        return Pending(stage_step, terms, counts, sums, self.optimizer.squared_gradient_norm(), loss_scale)

    def finish(
        self, pending: Pending, state: RunState, extra_sums: Mapping[str, float]
    ) -> tuple[float, bool, dict[str, float]]:
        """Update if all is finite. Return the rate, whether it did, and `extra_sums` summed over ranks."""
        # The one wait for the device. Every rank gets the leader's norm, and so the same verdict.
        squared_norm = pending.squared_norm if self._ranks.is_leader else paddle.zeros([])
        measured = paddle.concat([pending.sums, squared_norm.reshape([1])])
        (*totals, squared), extra_totals = self._ranks.sum_with(measured, extra_sums)
        gradient_norm = math.sqrt(squared) / pending.loss_scale
        finite = all(map(math.isfinite, (gradient_norm, *totals)))

        terms, counts = pending.terms, pending.counts
        state.tokens += int(counts["tokens"])
        rate = self._stage.schedule(pending.stage_step, state.tokens)
        if finite:
            self.optimizer.update(rate, gradient_norm, pending.loss_scale)
            self._precision.weights_updated()
            pairs = zip(terms.items(), totals, strict=True)
            means = {name: total / counts[term.count] for (name, term), total in pairs if counts[term.count]}
            loss = sum(terms[name].weight * mean for name, mean in means.items())
            state.note({"loss": loss, **means, "grad_norm": gradient_norm})
        self.optimizer.clear_gradients()
        if self._precision.needs_loss_scale:
            state.adjust_loss_scale(finite)
        state.skipped_steps += not finite
        state.step += 1
        return rate, finite, extra_totals

    def _preview(self, batches: list[Any], step: int) -> None:
        def begin_pass(micro_batch: int) -> None:
            WATCHDOG.note_progress()
            self._seed_dropout(step, micro_batch)

        ranks = self._ranks
        with self._precision.autocast():
            self._stage.objective.preview(Preview(batches, ranks.rank, ranks.count, begin_pass, ranks.gather))

    def _backward(
        self, batch: Any, terms: dict[str, Term], counts: Mapping[str, float], scale: float
    ) -> paddle.Tensor:
        with self._precision.autocast():
            sums = self._reducer.objective(batch)
        factors = {name: term.weight * scale / max(counts[term.count], 1) for name, term in terms.items()}
        parts = [value * factors[name] for name, value in sums.items() if not value.stop_gradient]
        if parts:
            paddle.add_n(parts).backward()
        return paddle.stack([sums[name].detach() if name in sums else paddle.zeros([]) for name in terms])

    def _seed_dropout(self, step: int, micro_batch: int) -> None:
        key = np.random.SeedSequence([self._seed, step, self._ranks.rank, micro_batch])
        paddle.seed(int(key.generate_state(1)[0]) // 2 + 1)  # Paddle reads a seed of 0 as "any"

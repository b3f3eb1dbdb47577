"""The one training loop. A new job needs a new `Run`, not an edit here."""

import logging
import math
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import paddle

from ernie_pt.host.exhaustion import explaining_exhaustion
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.precision import Precision
from ernie_pt.runs import checkpoints
from ernie_pt.runs import folder as run_folder
from ernie_pt.runs.metrics import Metrics, MetricsFile, read_metrics
from ernie_pt.runs.options import LoopOptions, wanted_precision, with_defaults
from ernie_pt.runs.record import write_run
from ernie_pt.train import best, resume
from ernie_pt.train.device import announce, backend_for, kept_precision
from ernie_pt.train.dry_run import rehearse
from ernie_pt.train.estimate import Estimate
from ernie_pt.train.feed import DamageTally
from ernie_pt.train.guards import disk
from ernie_pt.train.guards.non_finite import SkipStreak
from ernie_pt.train.guards.stop import StopRequest
from ernie_pt.train.logs.boards import Boards
from ernie_pt.train.logs.pace import Pace
from ernie_pt.train.memory.limits import foreseen_exhaustion
from ernie_pt.train.parallel.lost_ranks import reporting_lost_ranks
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.parallel.watchdog import WATCHDOG
from ernie_pt.train.stage import Run, Stage
from ernie_pt.train.update import Updater
from propeller_data.json_file import write_json
from propeller_data.protocol import Step

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    step: int
    finished: bool
    """False if `max_time` stopped the run first, and after a dry run. An early stop finishes it."""
    metrics: dict[str, float]
    """The last held-out evaluation."""
    estimate: Estimate | None = field(default=None, kw_only=True)
    """What a dry run found, in the first process."""
    stopped_early: bool = field(default=False, kw_only=True)
    """True if `patience` ended the run before its last step."""
    best_step: int | None = field(default=None, kw_only=True)
    """The step of the model in `save_dir/best`, if there is one."""


def train(run: Run) -> Result:
    """Carry out `run`, from its newest checkpoint if it has one. A signal ends the process, after a save."""
    options = run.options
    best.check_options(run)
    with explaining_exhaustion(options, f", with {run.share.micro_batch:,} examples in a pass"):
        if options.dry_run:
            # The rehearsal has a folder of its own, and would not find the stored run's format there.
            run = replace(run, options=with_defaults(options, precision=kept_precision(options)))
            return Result(0, False, {}, estimate=rehearse(run, _carry_out))
        result = _carry_out(run)
    if result.finished:
        logger.info("Finished at step %d. The model is in %s.", result.step, options.save_dir)
    return result


def _carry_out(run: Run, prepare: Callable[[Precision], None] = lambda precision: None) -> Result:
    """Train. `prepare` is called with the run's operators in use, before the ranks meet."""
    options = run.options
    stop = StopRequest(options.max_time)
    ranks = Ranks(run.share.rank, run.share.ranks)
    with disk.explaining_a_full_disk(run), ExitStack() as cleanup:
        backend = backend_for(run)
        announce(backend, options)
        precision = backend.precision
        cleanup.enter_context(using(backend.operators))
        refusal: Exception | None = foreseen_exhaustion(run, precision)
        if options.overwrite and not refusal:
            refusal = resume.fault_in_first_step(run)
        if not refusal:
            prepare(precision)
        if ranks.count > 1:
            cleanup.enter_context(reporting_lost_ranks(ranks.rank))
        with stop.ending_with_launcher():
            ranks.connect()
        if ranks.count > 1:
            cleanup.enter_context(WATCHDOG.watching(ranks.rank, options.watchdog_minutes))
        ranks.agree(refusal)
        ranks.on_leader(lambda: run_folder.claim(options.save_dir, cleanup, options.overwrite))
        cleanup.enter_context(stop.catching_signals())
        loop = _Loop(run, ranks, precision, stop, cleanup)
        result = loop.carry_out()
    if result.finished and not options.dry_run:
        best.announce(loop.state, options, loop.last_step)
    if stop.signal and not result.finished:
        raise KeyboardInterrupt if stop.signal == signal.SIGINT else SystemExit(128 + stop.signal)
    return result


class _Loop:
    def __init__(
        self,
        run: Run,
        ranks: Ranks,
        precision: Precision,
        stop: StopRequest,
        cleanup: ExitStack,
    ) -> None:
        options = run.options
        self.run, self.options, self.ranks, self.precision, self.stop = run, options, ranks, precision, stop
        self.state, self.stored_moments = resume.restore(run, ranks, precision)
        self.last_step = sum(stage.steps for stage in run.stages)
        self.saved_at = time.monotonic()
        self.pace = Pace(ranks.count)
        in_effect = with_defaults(options, global_bsz=run.share.global_batch)
        in_effect.overwrite = False  # whoever plans the run again from its record must resume it
        if wanted_precision(options) in (None, "auto"):
            vars(in_effect)["precision"] = precision.name
        ranks.on_leader(lambda: self._write_records(in_effect))
        if ranks.is_leader:
            disk.warn_of_little_room(run)
            self.metrics = cleanup.enter_context(closing(MetricsFile(options.save_dir, self.state.step)))
            self.boards = cleanup.enter_context(closing(Boards(options, self.state.step)))
            self.screen = cleanup.enter_context(closing(run.screen(self.state.step, self.last_step)))

    def carry_out(self) -> Result:
        first_step, resumed_step = 0, self.state.step
        if self.run.evaluates_first and not resumed_step:
            self._evaluate(self.run.stages[0])
        for index, stage in enumerate(self.run.stages):
            is_ahead = self.state.step < first_step + stage.steps and not self._is_finished()
            if is_ahead and not self._run_stage(index, stage, first_step):
                command = "same command without --overwrite" if self.options.overwrite else "same command"
                logger.info("Stopped at step %d. The %s carries on from there.", self.state.step, command)
                break
            first_step += stage.steps
        if self.state.step == resumed_step:  # a kill may have come between the checkpoint and the model
            self.ranks.on_leader(lambda: self.run.publish(self.options.save_dir))
        return Result(
            self.state.step,
            self._is_finished(),
            self.ranks.on_leader(self._last_scores),
            stopped_early=self._is_finished() and self.state.step < self.last_step,
            best_step=self.state.best_step,
        )

    def _write_records(self, in_effect: LoopOptions) -> None:
        write_run(self.run.job, in_effect, self.last_step)
        for name, record in self.run.records.items():
            write_json(in_effect.save_dir / name, record)

    def _is_finished(self) -> bool:
        return self.state.step == self.last_step or self.state.is_out_of_patience(self.options.patience)

    def _run_stage(self, index: int, stage: Stage, first_step: int) -> bool:
        """Train to the end of a stage or of the patience. Return False if the run was asked to stop first."""
        state, options, end = self.state, self.options, first_step + stage.steps
        is_only = len(self.run.stages) == 1
        updater = Updater(stage, self.ranks, self.precision, options.seed, is_only, options.shard_optimizer)
        if state.stage == index:
            updater.optimizer.restore(self.stored_moments)
        else:
            state.stage, state.stream = index, None
        self.stored_moments = {}
        stage.objective.train()
        skips = SkipStreak(stage.stream, state.stream, state.global_batch, self.ranks, options.save_dir)
        damage = DamageTally(stage.stream, self.ranks)

        def every(steps: int) -> bool:
            return state.step == end or (steps > 0 and state.step % steps == 0)

        with closing(stage.stream.open(self.run.share, state.stream)) as steps:
            began = time.perf_counter()
            for taken in updater.take_steps(steps, state, first_step, self._votes):
                self.pace.add(taken.counts, time.perf_counter() - began)
                damage.count(taken.step, taken.counts)
                skips.count(taken.step, state.step, taken.applied)
                if self.ranks.is_leader:
                    self.screen.advance()
                if every(options.log_steps):
                    self._log(stage, taken.rate, damage)
                if every(options.eval_steps):
                    self._evaluate(stage)
                is_last = self._is_finished() or taken.votes["stop"]
                if is_last or every(options.save_steps) or taken.votes["save"]:
                    self._save(taken.step, updater)
                if is_last:
                    return self._is_finished()
                began = time.perf_counter()
        return True

    def _votes(self) -> dict[str, float]:
        """Say whether this rank wants to stop, or to save, after this step. One vote carries."""
        save_due = 0 < 60 * self.options.save_minutes <= time.monotonic() - self.saved_at
        return {"stop": self.stop.is_due(), "save": save_due}

    def _log(self, stage: Stage, rate: float, damage: DamageTally) -> None:
        state = self.state
        record = {"step": state.step, "stage": stage.name, **state.take_means(), "lr": rate}
        record |= {"tokens": state.tokens, **self.pace.take(), "skipped_steps": state.skipped_steps}
        if self.precision.needs_loss_scale:
            record["loss_scale"] = state.loss_scale
        self._write(record | damage.record())

    def _evaluate(self, stage: Stage) -> None:
        if stage.evaluation is None:
            return
        stage.objective.eval()
        with WATCHDOG.patient(), paddle.no_grad(), self.precision.autocast():
            scores = stage.evaluation.measure(self.ranks)
        stage.objective.train()
        scores = {name: value for name, value in scores.items() if math.isfinite(value)}  # JSON has no NaN
        self._write({"step": self.state.step, "stage": stage.name, **scores})

        name = self.options.best_metric
        if name and name in stage.evaluation.metrics and self.state.step:
            score = self.ranks.gather(scores.get(name))[0]  # the leader's, so that every rank stops with it
            if best.note_score(self.state, self.options, score):
                self.ranks.on_leader(lambda: self.run.publish(self.options.save_dir / run_folder.BEST_FOLDER))

    def _save(self, step: Step, updater: Updater) -> None:
        self.state.stream = self.ranks.merge(step.state)
        moments = updater.optimizer.arrays() if self.ranks.is_leader or self.options.shard_optimizer else {}

        def write() -> None:
            self.metrics.sync()
            weights = {path: tensor.numpy() for path, tensor in self.run.network.state_dict().items()}
            folder, keep = self.options.save_dir, self.options.keep_checkpoints
            checkpoints.save(folder, self.state, weights, moments, keep)
            self.run.publish(folder)

        self.ranks.on_leader(write)
        self.saved_at = time.monotonic()

    def _write(self, record: Metrics) -> None:
        if self.ranks.is_leader:
            self.metrics.write(record)
            self.boards.write(record)
            self.screen.write(record)

    def _last_scores(self) -> dict[str, float]:
        for record in reversed(read_metrics(self.options.save_dir)):
            if scores := {name: value for name, value in record.items() if name.startswith("eval_")}:
                return scores
        return {}

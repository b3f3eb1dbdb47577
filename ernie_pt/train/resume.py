"""Finds the checkpoint that every rank starts from, and checks that it belongs to this run."""

import logging
from contextlib import closing
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.kernels.precision import Precision
from ernie_pt.runs import checkpoints, overwrite
from ernie_pt.runs import folder as run_folder
from ernie_pt.runs.checkpoints import Arrays
from ernie_pt.runs.identity import TO_START_AFRESH, Identity, as_json, describe, refuse_changes, section
from ernie_pt.runs.options import LoopOptions
from ernie_pt.runs.state import RunState
from ernie_pt.train import best
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run
from propeller_data.protocol import Share

logger = logging.getLogger(__name__)

_DECIDE_MEETINGS = ("eval_steps", "save_steps", "shard_optimizer", "patience", "overwrite")


def find_start(options: LoopOptions) -> tuple[Share, RunState | None]:
    """Check `save_dir` before a job plans its run. Return this rank's share, and any saved state.

    A job that finds a saved state keeps the defaults that it holds.
    """
    run_folder.refuse_foreign_model(options.save_dir, options.overwrite)
    if options.overwrite:
        overwrite.check(options)
    saved = None if options.overwrite else checkpoints.newest_state(options.save_dir)
    ranks = Ranks.from_launcher()
    return run_folder.plan_share(options, saved, ranks.rank, ranks.count), saved


def fault_in_first_step(run: Run) -> InputError | None:
    """Read this rank's first batches, since a fault that shows only then must not cost the earlier run."""
    try:
        with closing(run.stages[0].stream.open(run.share)) as steps:
            next(steps)
    except InputError as error:
        return error
    return None


def restore(run: Run, ranks: Ranks, precision: Precision) -> tuple[RunState, Arrays]:
    """Load any stored weights into the network, and give the run's state and optimizer moments.

    Only the leader reads the checkpoint, so the nodes need no shared disk and cannot read different ones.
    With `overwrite`, it removes the stored run instead, once nothing else can refuse this one.
    """
    options = run.options
    identity = as_json({"job": run.job, **run.identity})
    batch_options = run_folder.batch_options(options)
    # Other formats may differ among ranks, but gradients with and without a loss scale cannot be summed.
    scaling = {"option.precision": "fp16" if precision.needs_loss_scale else "not fp16"}
    _require_one_plan(run, ranks, identity | scaling)
    if options.overwrite:
        inputs = [path for own in ranks.gather(run.inputs or ()) for path in own]
        ranks.on_leader(lambda: overwrite.clear(options, None if run.inputs is None else inputs))
    weights: Arrays = {}
    moments: Arrays = {}

    def read() -> RunState | None:
        if checkpoint := checkpoints.newest_intact(options.save_dir):
            weights.update(checkpoint.weights())
            state = checkpoint.state()
            _require_same_run(run, options.save_dir, state, identity, weights)
            moments.update(checkpoint.moments())
            checkpoints.discard_after(options.save_dir, state.step)
            if state.best is not None and state.best_step is None:
                state.best_step = best.logged_step(options, state.best)
            return state
        return None

    state = ranks.on_leader(read)
    if state is None:
        return RunState(
            identity=identity, batch_options=batch_options, global_batch=run.share.global_batch
        ), {}
    state.identity, state.batch_options = identity, batch_options
    stored = ranks.spread(weights)
    for path, tensor in run.network.state_dict().items():
        tensor.set_value(stored[path])
    logger.info("Resuming from step %d, with a global batch of %d.", state.step, state.global_batch)
    return state, ranks.spread(moments)


def _require_one_plan(run: Run, ranks: Ranks, identity: Identity) -> None:
    """Refuse ranks that planned different runs from their own disks, as they would diverge in silence."""
    plan = identity | {"global_batch": run.share.global_batch, "steps": [each.steps for each in run.stages]}
    plan |= section("option", {name: getattr(run.options, name) for name in _DECIDE_MEETINGS})
    plan["held_out_metrics"] = [each.evaluation and each.evaluation.metrics for each in run.stages]
    first, *others = ranks.gather(plan)
    for rank, other in enumerate(others, 1):
        if names := [name for name in first if first[name] != other.get(name)]:
            lines = "".join(f"\n  {describe(name)}: {first[name]} and {other.get(name)}" for name in names)
            remedy = "Give every node the same options and a copy of the same files."
            if "global_batch" in names:
                remedy += f" If only the first has the checkpoints, add --global_bsz {first['global_batch']}."
            raise InputError(f"Ranks 0 and {rank} are set for different runs:{lines}\n{remedy}")


def _require_same_run(run: Run, folder: Path, state: RunState, identity: Identity, weights: Arrays) -> None:
    refuse_changes(folder, state.identity, identity)
    last_step = sum(stage.steps for stage in run.stages)
    if state.step > last_step:
        raise InputError(
            f"The run in {folder} is at step {state.step}, past the {last_step} steps asked for. "
            f"Ask for more, {TO_START_AFRESH}."
        )
    # Paddle's `set_state_dict` would skip a missing tensor or a wrong shape in silence.
    tensors = run.network.state_dict()
    refuse_changes(
        folder,
        section(
            "tensor", {path: list(weights[path].shape) if path in weights else "absent" for path in tensors}
        ),
        section("tensor", {path: list(tensor.shape) for path, tensor in tensors.items()}),
    )

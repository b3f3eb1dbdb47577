"""Finds the checkpoint that every rank starts from, and checks that it belongs to this run."""

import logging

from ernie_pt.errors import InputError
from ernie_pt.train import checkpoints, run_folder
from ernie_pt.train.checkpoints import Arrays
from ernie_pt.train.options import LoopOptions
from ernie_pt.train.ranks import Ranks
from ernie_pt.train.stage import Run
from ernie_pt.train.state import RunState

logger = logging.getLogger(__name__)


def restore(run: Run, options: LoopOptions, ranks: Ranks) -> tuple[RunState, Arrays]:
    """Load any stored weights into the network, and give the run's state and optimizer moments."""
    folder = options.save_dir
    identity = run_folder.as_json({"job": run.job, **run.identity})
    batch_options = run_folder.batch_options(options)
    checkpoint = ranks.on_leader(lambda: checkpoints.newest_intact(folder))
    if checkpoint is None:
        return RunState(
            identity=identity, batch_options=batch_options, global_batch=run.share.global_batch
        ), {}

    checkpoint = checkpoints.Checkpoint(folder / checkpoints.FOLDER / checkpoint.path.name)
    unseen = InputError(
        f"Rank {ranks.rank} cannot see {checkpoint.path}. Put --save_dir on a disk that all nodes share, "
        "or copy it from the first node to the others."
    )
    ranks.agree(None if checkpoint.path.is_dir() else unseen)
    state = checkpoint.state()
    run_folder.refuse_changes(folder, state.identity, identity)
    last_step = sum(stage.steps for stage in run.stages)
    if state.step > last_step:
        raise InputError(
            f"The run in {folder} is at step {state.step}, past the {last_step} steps asked for."
        )
    state.identity, state.batch_options = identity, batch_options

    stored, tensors = checkpoint.weights(), run.network.state_dict()
    # Paddle's `set_state_dict` would skip a missing tensor or a wrong shape in silence.
    run_folder.refuse_changes(
        folder,
        {path: list(stored[path].shape) if path in stored else "absent" for path in tensors},
        {path: list(tensor.shape) for path, tensor in tensors.items()},
    )
    for path, tensor in tensors.items():
        tensor.set_value(stored[path])
    logger.info("Resuming from step %d, with a global batch of %d.", state.step, state.global_batch)
    return state, checkpoint.moments()

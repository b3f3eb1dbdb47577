"""Opens a checkpoint as the model that its run would have saved at that step."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.language.recipes import PLAIN, RECIPES, Recipe
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.surgery import with_small_tables
from ernie_pt.model.tensors import WORD_TABLE, Weights, all_shapes, encoder_shapes
from ernie_pt.runs import checkpoints
from ernie_pt.runs.folder import RUN_FILE
from ernie_pt.runs.record import read_run

_PREFIXES = ("", "model.", "student.", "encoder.")
"""Where the jobs keep the model in their networks."""


def is_checkpoint(path: Path) -> bool:
    """Recognise a checkpoint by its place, which a damaged one still has, or else by its files."""
    is_placed = path.resolve().parent.name == checkpoints.FOLDER and path.resolve().name.startswith("step-")
    return path.is_dir() and (is_placed or (path / "moments.safetensors").exists())


def open_checkpoint(path: Path) -> TrainedModel:
    """Read a checkpoint's weights, with the config and the tokenizer of its run's folder."""
    folder, checkpoint = path.resolve().parent.parent, checkpoints.Checkpoint(path)
    if not (run := read_run(folder)):
        raise InputError(
            f"{path} is a checkpoint, but {folder} has no {RUN_FILE}. A checkpoint has no config or "
            f"vocabulary of its own, so keep it in its run's folder, under {checkpoints.FOLDER}/."
        )
    if (objective := run["options"].get("objective", "mlm")) != "mlm":
        raise InputError(
            f"{path} is of a run with --objective {objective}, and only a checkpoint of --objective mlm is "
            f"known to hold a masked encoder as the run saves it. Give the run's model folder, {folder}."
        )
    if damage := checkpoint.damage():
        raise InputError(f"The checkpoint {path} is damaged: {damage}. Restore it, or give another.")
    model = TrainedModel.open(folder)
    weights = _model_tensors(checkpoint, model.stored.config)
    if _recipe(run, checkpoint).small_tables:
        weights = with_small_tables(weights, model.stored.config)
    return TrainedModel(str(path), replace(model.stored, weights=weights), model.tokenizer)


def _model_tensors(checkpoint: checkpoints.Checkpoint, config: ErnieConfig) -> Weights:
    """Pick the model's tensors out of all that the run trained."""
    tensors, shapes = checkpoint.weights(), all_shapes(config)
    prefix = next((each for each in _PREFIXES if each + WORD_TABLE in tensors), "")
    weights = {name: tensors[prefix + name] for name in shapes if prefix + name in tensors}
    for name in encoder_shapes(config) | weights:
        if name not in weights or weights[name].shape != shapes[name]:
            raise InputError(
                f"{checkpoint.path} has no {name} of shape {list(shapes[name])}, which the config in its "
                "run's folder calls for. Does it belong to that run?"
            )
    return weights


def _recipe(run: dict[str, Any], checkpoint: checkpoints.Checkpoint) -> Recipe:
    if run["job"] != "pretrain":
        return PLAIN
    name = run["options"].get("recipe") or PLAIN.name  # a run that names none had no recipe
    if str(name) not in RECIPES:
        raise InputError(
            f"{checkpoint.path} is of the recipe {name!r:.40}, which this release does not know."
        )
    return RECIPES[name]

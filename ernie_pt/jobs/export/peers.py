"""Writes a model for transformers or for PaddleNLP, whose folders differ little."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from ernie_pt.jobs.export.card import model_card
from ernie_pt.jobs.export.difference import difference_notes
from ernie_pt.jobs.export.target import Request
from ernie_pt.model.formats import write_pdparams
from ernie_pt.model.formats.convert import PeerConversion, for_peer
from ernie_pt.tasks.published import DECIDING
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.formats.export import save_for_paddlenlp, save_for_transformers
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.json_file import read_json_object, write_json


def write_transformers(folder: Path, request: Request) -> list[str]:
    """Write the config, the tokenizer, the weights as safetensors and a model card."""
    conversion = for_peer(request.model, "hf", request.task)
    notes = _write_config_and_tokenizer(folder, request, conversion, save_for_transformers)
    tensors = {name: np.ascontiguousarray(array) for name, array in conversion.tensors.items()}
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
    (folder / "README.md").write_text(model_card(conversion, notes, request.run_folder), encoding="utf-8")
    return notes


def write_paddlenlp(folder: Path, request: Request) -> list[str]:
    """Write the config, the tokenizer and the weights as Paddle's pickle."""
    conversion = for_peer(request.model, "paddlenlp", request.task)
    notes = _write_config_and_tokenizer(folder, request, conversion, save_for_paddlenlp)
    write_pdparams(folder / "model_state.pdparams", conversion.tensors)
    return notes


def _write_config_and_tokenizer(
    folder: Path,
    request: Request,
    conversion: PeerConversion,
    save_tokenizer: Callable[[ErnieTokenizer, Path], list[str]],
) -> list[str]:
    """Write what both peers' folders have, and return all of the export's notes."""
    tokenizer_notes = save_tokenizer(request.tokenizer, folder)
    # Without a length, `truncation=True` does nothing in either peer.
    path, length = folder / "tokenizer_config.json", conversion.model.config.max_position_embeddings
    if request.task:  # so that long rows are cut where they were in training
        length = Task.from_head("", request.task).max_seqlen
    write_json(path, read_json_object(path) | {"model_max_length": length})
    settings, notes = conversion.settings, list(conversion.notes)
    if request.task and (own := {k: v for k, v in request.task.settings.items() if k in DECIDING}):
        settings = settings | {DECIDING[key]: value for key, value in own.items()}
        notes.append(
            "The other tool gives the same scores, but does not choose labels by them. The thresholds are "
            f"in config.json, under {DECIDING[next(iter(own))]}."
        )
    write_json(folder / "config.json", settings)
    return notes + tokenizer_notes + difference_notes(conversion, request.tokenizer)

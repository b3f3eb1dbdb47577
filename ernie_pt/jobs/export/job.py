"""Hands a model and its tokenizer to another tool."""

import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.new_folder import new_folder, require_empty
from ernie_pt.jobs.common.options import FolderOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.export.card import model_card
from ernie_pt.model.formats import StoredModel
from ernie_pt.model.formats.convert import TOOLS, Conversion, Target, convert
from ernie_pt.model.formats.task_heads import TaskHead, choose_head
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.formats import export as peers
from ernie_pt.tokenizer.spec import TokenizerSpec
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.json_file import read_json_object, write_json

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class ExportOptions(FolderOptions):
    format: Literal["ernie", "paddlenlp", "hf", "inference"]
    """For upstream ERNIE's code, PaddleNLP, transformers or Paddle Inference."""
    logits: bool = False
    """With --format inference, also output the word and pair heads' logits."""
    task: str | None = None
    """The fine-tuned task to export with its head and label names. A model with one task needs no name."""


def export(options: ExportOptions) -> list[str]:
    """Write the folder, and return notes on whatever the other tool will do differently."""
    if options.format not in (*TOOLS, "inference"):
        raise InputError(f"--format is {options.format!r}; known: {', '.join(TOOLS)}, inference.")
    if options.logits and options.format != "inference":
        raise InputError("--logits is only for --format inference; the other formats always keep the heads.")
    require_empty(options.out)
    model = TrainedModel.open(options.model, options.weights)
    stored, tokenizer = model.stored, model.tokenizer
    task, notes = _choose_task(model.heads, options)
    with new_folder(options.out) as folder:
        if options.format == "inference":
            notes += _write_program(folder, stored, tokenizer, options.logits, task)
        else:
            # The run's record describes the folder's own weights.
            run = None if options.weights else stored.folder
            notes += _write_converted(folder, stored, tokenizer, options.format, run, task)
    for note in notes:
        logger.warning("%s", note)
    logger.info("Wrote %s", options.out)
    return notes


def _choose_task(heads: dict[str, TaskHead], options: ExportOptions) -> tuple[TaskHead | None, list[str]]:
    takes_head = options.format != "ernie"
    if options.task and not takes_head:
        raise InputError("--task needs --format hf, paddlenlp or inference.")
    if options.task or (len(heads) == 1 and takes_head):
        return heads[choose_head(heads, options.task, str(options.model))], []
    remedy = "--task exports one" if takes_head else "the other formats take one"
    return None, [f"The heads of {', '.join(heads)} are left out; {remedy}."] if heads else []


def _write_program(
    folder: Path, stored: StoredModel, tokenizer: ErnieTokenizer, logits: bool, task: TaskHead | None
) -> list[str]:
    if logits and not stored.has("MLM head"):
        raise InputError(f"{stored.folder} has no MLM head, so it has no logits. Leave out --logits.")
    from ernie_pt.model.nn.traced import INPUTS, write_inference

    outputs = write_inference(folder, stored, logits, task)
    if task:
        write_json(folder / "labels.json", {"task_type": task.task_type, "labels": task.output_names})
    tokenizer.save_pretrained(folder)
    logger.info("Inputs: %s. Outputs, in order: %s.", ", ".join(INPUTS), ", ".join(outputs))
    return []


def _write_converted(
    folder: Path,
    stored: StoredModel,
    tokenizer: ErnieTokenizer,
    target: Target,
    run: Path | None,
    task: TaskHead | None,
) -> list[str]:
    conversion = convert(stored, target, task)
    notes = [*conversion.notes, *_write_tokenizer(folder, tokenizer, conversion)]
    if causes := conversion.inexact():
        notes.append(
            f"In {TOOLS[target]} it runs with {' and '.join(causes)}. {_effect(conversion, tokenizer)}"
        )
    if target == "hf":
        (folder / "README.md").write_text(model_card(conversion, notes, run), encoding="utf-8")
    conversion.write(folder)
    return notes


def _write_tokenizer(folder: Path, tokenizer: ErnieTokenizer, conversion: Conversion) -> list[str]:
    if conversion.family is None:
        tokenizer.save_pretrained(folder)
        return _upstream_tokenizer_notes(tokenizer)
    save = peers.save_for_transformers if conversion.family.peer == "hf" else peers.save_for_paddlenlp
    notes = save(tokenizer, folder)
    # Without a length, `truncation=True` does nothing in either peer.
    path, length = folder / "tokenizer_config.json", conversion.model.config.max_position_embeddings
    if conversion.task:  # so that long rows are cut where they were in training
        length = Task.from_head("", conversion.task).max_seqlen
    write_json(path, read_json_object(path) | {"model_max_length": length})
    return notes


def _upstream_tokenizer_notes(ours: ErnieTokenizer) -> list[str]:
    if ours.rules == "sentencepiece":
        return ["Upstream's tokenizer cannot use this SentencePiece vocabulary. Tokenise with ernie-pt's."]
    theirs = ErnieTokenizer.from_spec(
        TokenizerSpec(pieces=ours.spec.pieces, rules="ernie", specials=ours.spec.specials)
    )
    words = [piece for piece in ours.vocab if not piece.startswith(ours.spec.wordpiece_prefix)]
    cuts = zip(ours.encode_with_offsets(words), theirs.encode_with_offsets(words), strict=True)
    changed = sum(list(one[0]) != list(other[0]) for one, other in cuts)
    if ours.rules == "ernie" and not changed:
        return []
    return [
        "Upstream's tokenizer lowers case, keeps accents and cuts at every character "
        f"but ASCII letters and digits. {changed:,} of the vocabulary's {len(words):,} words get other ids."
    ]


def _effect(conversion: Conversion, tokenizer: ErnieTokenizer) -> str:
    if not find_spec("paddle"):
        return "Install PaddlePaddle to have the difference measured."
    from ernie_pt.jobs.export.difference import measure_difference

    return measure_difference(conversion, tokenizer)

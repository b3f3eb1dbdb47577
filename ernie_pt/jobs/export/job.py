"""Hands a model and its tokenizer to another tool."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.new_folder import new_folder, require_empty
from ernie_pt.jobs.common.options import FolderOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.export import inference, peers, upstream
from ernie_pt.jobs.export.target import Request, Target
from ernie_pt.model.formats.task_heads import TaskHead, choose_head

logger = logging.getLogger(__name__)

TARGETS = {
    "ernie": Target(upstream.write, takes_task=False),
    "paddlenlp": Target(peers.write_paddlenlp),
    "hf": Target(peers.write_transformers),
    "inference": Target(inference.write, takes_logits=True),
}
"""By the value of --format."""

if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[tuple(TARGETS)]  # the flag's choices


@dataclass(kw_only=True)
class ExportOptions(FolderOptions):
    format: Format
    """For upstream ERNIE's code, PaddleNLP, transformers or Paddle Inference."""
    logits: bool = False
    """With --format inference, also output the word and pair heads' logits."""
    task: str | None = None
    """The fine-tuned task to export with its head and label names. A model with one task needs no name."""


def export(options: ExportOptions) -> list[str]:
    """Write the folder, and return notes on whatever the other tool will do differently."""
    target = _choose_target(options)
    require_empty(options.out)
    model = TrainedModel.open(options.model, options.weights)
    task, notes = _choose_task(model.heads, target, options)
    run_folder = None if options.weights else model.stored.folder  # its record describes its own weights
    with new_folder(options.out) as folder:
        notes += target.write(
            folder, Request(model.stored, model.tokenizer, task, options.logits, run_folder)
        )
    for note in notes:
        logger.warning("%s", note)
    logger.info("Wrote %s", options.out)
    return notes


def _choose_target(options: ExportOptions) -> Target:
    if options.format not in TARGETS:
        raise InputError(f"--format is {options.format!r}; known: {', '.join(TARGETS)}.")
    target = TARGETS[options.format]
    if options.logits and not target.takes_logits:
        formats = _either([name for name, each in TARGETS.items() if each.takes_logits])
        raise InputError(f"--logits is only for --format {formats}; the other formats always keep the heads.")
    return target


def _choose_task(
    heads: dict[str, TaskHead], target: Target, options: ExportOptions
) -> tuple[TaskHead | None, list[str]]:
    """Pick the head to export, or else note that the model's heads stay behind."""
    if options.task and not target.takes_task:
        formats = _either([name for name, each in TARGETS.items() if each.takes_task])
        raise InputError(f"--task needs --format {formats}.")
    if options.task or (len(heads) == 1 and target.takes_task):
        return heads[choose_head(heads, options.task, str(options.model))], []
    remedy = "--task exports one" if target.takes_task else "the other formats take one"
    return None, [f"The heads of {', '.join(heads)} are left out; {remedy}."] if heads else []


def _either(names: list[str]) -> str:
    *others, last = sorted(names)
    return f"{', '.join(others)} or {last}" if others else last

"""Hands a model and its tokenizer to another tool."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.new_folder import new_folder, require_empty
from ernie_pt.jobs.common.options import FolderOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.export import inference, peers, sentence, tags, upstream
from ernie_pt.jobs.export.target import Request, Target
from ernie_pt.model.formats.sentence_modules import has_modules
from ernie_pt.model.formats.task_heads import TaskHead

logger = logging.getLogger(__name__)

TARGETS = {
    "ernie": Target(upstream.write, takes_task=False),
    "paddlenlp": Target(peers.write_paddlenlp),
    "hf": Target(tags.write_transformers),
    "inference": Target(inference.write, takes_logits=True),
    "sentence-transformers": Target(sentence.write, takes_task=False, takes_modules=True),
}
"""By the value of --format."""

TextPooling = Literal["auto", "first", "mean"]
if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[tuple(TARGETS)]  # the flag's choices


@dataclass(kw_only=True)
class ExportOptions(FolderOptions):
    format: Format
    """For upstream ERNIE's code, PaddleNLP, transformers, Paddle Inference or sentence-transformers."""
    logits: bool = False
    """With --format inference, also output the word and pair heads' logits."""
    task: str | None = None
    """The fine-tuned task to export with its head and label names. A model with one task needs no name."""
    pooling: TextPooling = "auto"
    """For sentence-transformers, as in encode: auto keeps the model's own modules, or else is mean."""
    normalize: bool = False
    """For sentence-transformers, scale each vector to length 1, even if the model does not."""
    max_seqlen: int | None = None
    """For sentence-transformers, cut longer texts to this many tokens. Default: as in encode."""


@with_threads
def export(options: ExportOptions) -> list[str]:
    """Write the folder, and return notes on whatever the other tool will do differently."""
    target = _choose_target(options)
    require_empty(options.out)
    model = TrainedModel.open(options.model, options.weights)
    task, notes = _choose_task(model, target, options)
    if model.unread:
        notes.append(f"Part of the model is left out. {model.unread}")
    run_folder = None if options.weights else model.stored.folder  # its record describes its own weights
    request = Request(model.stored, model.tokenizer, task, options.logits, run_folder)
    if target.takes_modules:
        modules = choose_modules(model, options.pooling, options.normalize, options.max_seqlen)
        request = replace(request, modules=modules)
    elif model.stored.folder and has_modules(model.stored.folder):
        notes.append(f"Its pooling and prompts are left out; --format {_taking('modules')} keeps them.")
    with new_folder(options.out) as folder:
        notes += target.write(folder, request)
    for note in notes:
        logger.warning("%s", note)
    logger.info("Wrote %s", options.out)
    return notes


def _choose_target(options: ExportOptions) -> Target:
    if options.format not in TARGETS:
        raise InputError(f"--format is {options.format!r}; known: {', '.join(TARGETS)}.")
    target = TARGETS[options.format]
    if options.logits and not target.takes_logits:
        raise InputError(f"--logits is only for --format {_taking('logits')}.")
    if options.pooling not in get_args(TextPooling):
        raise InputError(f"--pooling is {options.pooling!r}, but must be {', '.join(get_args(TextPooling))}.")
    for name in ("pooling", "normalize", "max_seqlen"):
        if getattr(options, name) != getattr(ExportOptions, name) and not target.takes_modules:
            raise InputError(f"--{name} is only for --format {_taking('modules')}.")
    return target


def _choose_task(
    model: TrainedModel, target: Target, options: ExportOptions
) -> tuple[TaskHead | None, list[str]]:
    """Pick the head to export, or else note that the model's heads stay behind."""
    heads = model.heads
    if options.task and not target.takes_task:
        raise InputError(f"--task needs --format {_taking('task')}.")
    if options.task or (len(heads) == 1 and target.takes_task):
        name, head = next(iter(model.heads_for(options.task).items()))
        if head.san:
            raise InputError(
                f"{name} has a SAN head, which only ernie-pt runs. To export the task, train it without "
                "enable_san. For the encoder alone, use --format ernie, and export that folder."
            )
        return head, []
    remedy = "--task exports one" if target.takes_task else f"--format {_taking('task')} takes one"
    return None, [f"The heads of {', '.join(heads)} are left out; {remedy}."] if heads else []


def _taking(part: Literal["task", "logits", "modules"]) -> str:
    """List the formats that take `part`."""
    *others, last = sorted(name for name, each in TARGETS.items() if getattr(each, f"takes_{part}"))
    return f"{', '.join(others)} or {last}" if others else last

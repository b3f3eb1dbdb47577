"""Hands a model and its tokenizer to another tool."""

import logging
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, get_args

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.new_folder import new_folder, require_empty
from ernie_pt.jobs.common.options import EvaluateOptions, FolderOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.export import inference, peers, sentence, tags, upstream
from ernie_pt.jobs.export.onnx import write as onnx
from ernie_pt.jobs.export.target import Request, Target
from ernie_pt.model.formats.sentence_modules import has_modules
from ernie_pt.tasks.given.rows import RowsOption

logger = logging.getLogger(__name__)

TARGETS = {
    "ernie": Target(upstream.write, takes_task=False),
    "paddlenlp": Target(peers.write_paddlenlp),
    "hf": Target(tags.write_transformers),
    "inference": Target(inference.write, takes_logits=True),
    "sentence-transformers": Target(sentence.write, takes_task=False, takes_modules=True),
    "onnx": Target(onnx.write, takes_logits=True, takes_modules=True, takes_int8=True),
}
"""By the value of --format."""

_FOR_DEV = ("text_columns", "label_column", "labels")

TextPooling = Literal["auto", "first", "mean"]
if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[tuple(TARGETS)]  # the flag's choices


@dataclass(kw_only=True)
class ExportOptions(FolderOptions):
    format: Format
    """For upstream ERNIE's code, PaddleNLP, transformers, Paddle Inference, sentence-transformers or ONNX."""
    logits: bool = False
    """With --format inference, also output the word and pair heads' logits; with onnx, the word head's."""
    task: str | None = None
    """The fine-tuned task to export with its head and label names. A model with one task needs no name."""
    pooling: TextPooling = "auto"
    """For sentence-transformers and onnx, as in encode: auto keeps the model's own, or else is mean."""
    normalize: bool = False
    """For those two, scale each vector to length 1, even if the model does not."""
    max_seqlen: int | None = None
    """For those two, cut longer texts to this many tokens. Default: as in encode, or as the task does."""
    int8: bool = False
    """For onnx, store and multiply the weights in 8 bits."""
    dev: RowsOption | None = None
    """A labelled file to score int8 on. If it loses over a point, sensitive layers stay in float."""
    text_columns: list[str] = field(default_factory=list)
    """That file's text columns, as in evaluate."""
    label_column: str | None = None
    """Its column of labels, as in evaluate."""
    labels: list[str] = field(default_factory=list)
    """The model's labels, in the order of the numbers that the file has in their place."""


@with_threads
def export(options: ExportOptions) -> list[str]:
    """Write the folder, and return notes on whatever the other tool will do differently."""
    target = _choose_target(options)
    require_empty(options.out)
    model = TrainedModel.open(options.model, options.weights)
    name, notes = _choose_task(model, target, options)
    task = model.heads_for(name)[name] if name else None
    if model.unread:
        notes.append(f"Part of the model is left out. {model.unread}")
    run_folder = None if options.weights else model.stored.folder  # its record describes its own weights
    request = Request(model, model.stored, model.tokenizer, task, options.logits, run_folder, task_name=name)
    request = replace(request, max_seqlen=options.max_seqlen, int8=options.int8, dev=_scoring(options))
    if target.takes_modules and not task:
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
    if options.int8 and not target.takes_int8:
        raise InputError(f"--int8 is only for --format {_taking('int8')}.")
    if options.dev and not options.int8:
        raise InputError("--dev shows what --int8 costs. To score a model, use ernie-pt evaluate.")
    for name in _FOR_DEV:
        if getattr(options, name) and not options.dev:
            raise InputError(f"--{name} describes the file of --dev.")
    return target


def _scoring(options: ExportOptions) -> EvaluateOptions | None:
    given = {name: getattr(options, name) for name in _FOR_DEV}
    return EvaluateOptions(model=options.model, file=options.dev, **given) if options.dev else None


def _choose_task(model: TrainedModel, target: Target, options: ExportOptions) -> tuple[str | None, list[str]]:
    """Name the head to export, or else note that the model's heads stay behind."""
    heads = model.heads
    if options.task and not target.takes_task:
        raise InputError(f"--task needs --format {_taking('task')}.")
    wants_encoder = target.takes_modules and (
        options.pooling != "auto" or options.normalize or options.logits
    )
    if options.task and wants_encoder:
        raise InputError(
            f"--format {options.format} holds a task or the encoder, and --pooling, --normalize and "
            "--logits are for the encoder. Make an export for each."
        )
    if options.task or (len(heads) == 1 and target.takes_task and not wants_encoder):
        name, head = next(iter(model.heads_for(options.task).items()))
        if head.san:
            raise InputError(
                f"{name} has a SAN head, which only ernie-pt runs. To export the task, train it without "
                "enable_san. For the encoder alone, use --format ernie, and export that folder."
            )
        return name, []
    remedy = "--task exports one" if target.takes_task else f"--format {_taking('task')} takes one"
    return None, [f"The heads of {', '.join(heads)} are left out; {remedy}."] if heads else []


def _taking(part: Literal["task", "logits", "modules", "int8"]) -> str:
    """List the formats that take `part`."""
    *others, last = sorted(name for name, each in TARGETS.items() if getattr(each, f"takes_{part}"))
    return f"{', '.join(others)} or {last}" if others else last

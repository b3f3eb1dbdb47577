"""What an export target is: a function that writes a folder, and the options that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ernie_pt.jobs.common.options import EvaluateOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.formats.sentence_modules import SentenceModules
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.stored import StoredModel
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer


@dataclass(frozen=True)
class Request:
    """What to export."""

    source: TrainedModel
    """The model as it was opened, for a target that runs it."""
    model: StoredModel
    tokenizer: ErnieTokenizer
    task: TaskHead | None
    """The fine-tuned head to export with the encoder."""
    logits: bool
    """Whether the pretraining heads' logits are wanted as outputs."""
    run_folder: Path | None
    """The folder whose record and metrics, if it has any, describe these weights."""
    modules: SentenceModules = field(default_factory=SentenceModules)
    """How states become a text's vector, for a target that `takes_modules`."""
    task_name: str | None = None
    max_seqlen: int | None = None
    """The row length that the user asked for."""
    int8: bool = False
    dev: EvaluateOptions | None = None
    """How to score the export, to see what int8 costs."""


@dataclass(frozen=True)
class Target:
    """One value of --format."""

    write: Callable[[Path, Request], list[str]]
    """Fills an empty folder, and returns notes on whatever the other tool will do differently."""
    takes_task: bool = True
    takes_logits: bool = False
    takes_modules: bool = False
    """A target that also `takes_task` holds either a task or the encoder."""
    takes_int8: bool = False

"""The options of a comparison."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from ernie_pt.errors import InputError
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.runs.options import PrecisionName
from ernie_pt.tasks.given.tasks import TasksOption, file_or_tasks

SCORE_SETTINGS = (
    *("epochs", "bsz", "accum_steps", "max_seqlen", "max_answer_len", "warmup", "wd", "layer_decay"),
    *("dropout", "dropout_p", "freeze_encoder", "encoding", "precision", "fused_ops"),
)
"""The options that fine-tuning gets as they are, and on which a score depends."""


@dataclass(kw_only=True)
class CompareOptions:
    models: Positional[list[str]]
    """Model folders, Hugging Face names, or checkpoints such as RUN/checkpoints/step-00001000.
    The others are measured against the first."""
    tasks: TasksOption
    """The task file, as for finetune. Each task needs a dev file."""
    out: Path
    """Folder for the scores. A run that it already has is not repeated."""
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])
    """The seeds of fine-tuning. It takes two or more to tell a difference from noise."""
    lr: list[float] = field(default_factory=lambda: [FinetuneOptions.lr])
    """Peak learning rates, for the tasks that set none. Each model gets its best one on each task."""
    epochs: float = FinetuneOptions.epochs
    """Passes over each task that sets none."""
    random_weights: bool = False
    """Also fine-tune random weights of each shape and vocabulary among the models."""
    keep_models: bool = False
    """Keep the tuned model of every run, except those from random weights, in OUT/models."""
    train_datasets: list[str] = field(default_factory=list)
    """The tasks to compare on; MT-DNN's task_variant names work too. Default: all."""
    data_dir: Path | None = None
    """The folder of the files of an MT-DNN task file. Default: that of the task file."""
    encoding: str | None = None
    """The data files' encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    max_seqlen: int | None = None
    """The most tokens in a row. Default: the fewest positions that any of the models has, up to 512."""
    max_answer_len: int | None = None
    """The most tokens in an answer of a span task. Default: the longest training answer's, at least 30."""
    bsz: int = FinetuneOptions.bsz
    """Examples in one forward pass."""
    accum_steps: int = FinetuneOptions.accum_steps
    """Forward passes in one update."""
    warmup: float = FinetuneOptions.warmup
    """The share of a run in which the rate rises to its peak."""
    wd: float = FinetuneOptions.wd
    """Weight decay. Biases and norms have none."""
    layer_decay: float = FinetuneOptions.layer_decay
    """Each layer's rate as a share of that of the layer above it."""
    dropout: float | None = None
    """Replaces every dropout rate of each encoder."""
    dropout_p: float = FinetuneOptions.dropout_p
    """Dropout before a head, unless its task has a dropout_p."""
    freeze_encoder: bool = False
    """Train only the heads."""
    precision: PrecisionName | None = None
    """Number format of the matmuls. Default: fp32."""
    fused_ops: bool = True
    """Use the device's fused operators, after checking each against the plain one."""
    threads: int | None = None
    """CPU threads. Default: all the cores."""

    def __post_init__(self) -> None:
        self.tasks, self.out = file_or_tasks(self.tasks), Path(self.out)
        self.models = _distinct(map(str, _listed(self.models)))
        self.seeds, self.lr = _distinct(_listed(self.seeds)), _distinct(map(float, _listed(self.lr)))
        if not self.models:
            raise InputError("Give one model or more, before the flags.")
        if not (self.seeds and self.lr):
            raise InputError(f"--{'lr' if self.seeds else 'seeds'} needs at least one value.")
        if not all(type(seed) is int and seed >= 0 for seed in self.seeds):
            raise InputError(f"--seeds are {self.seeds}, but each must be a whole number, at least 0.")
        for rate in self.lr:
            self.for_finetuning(lr=rate)  # checks the ranges

    def for_finetuning(self, **changes: Any) -> FinetuneOptions:
        """Make the options of one run. Its model comes ready opened, and it saves nothing."""
        names = (*SCORE_SETTINGS, "tasks", "train_datasets", "data_dir", "threads")
        given: dict[str, Any] = {"from_pretrained": "", "save_dir": self.out}
        return FinetuneOptions(**given | {name: getattr(self, name) for name in names} | changes)


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path | int | float) else list(given)


def _distinct(values: Any) -> list[Any]:
    return list(dict.fromkeys(values))

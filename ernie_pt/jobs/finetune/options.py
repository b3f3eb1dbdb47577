"""The options of fine-tuning."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ernie_pt.errors import require_range
from ernie_pt.jobs.common.options import SHORTEST_ROW
from ernie_pt.objectives.supervised.options import SmartOptions
from ernie_pt.runs.options import LoopOptions, OptimizerOptions
from ernie_pt.tasks.given.tasks import TasksOption, file_or_tasks
from ernie_pt.tasks.task import MOST_SAN_TURNS
from ernie_pt.tasks.task_keys import SAN_TURNS
from ernie_pt.tasks.training.mixing import MixOptions
from propeller_data.options import DamageOptions

LONGEST_DEFAULT_ROW = 512


@dataclass(kw_only=True)
class TaskFileOptions:
    tasks: TasksOption
    """The task file, in YAML: ours or MT-DNN's."""
    from_pretrained: str
    """The model to start from: a folder or a Hugging Face name."""
    weights: Path | None = None
    """A weights file to use instead of the one in --from_pretrained, such as upstream's ckpt.bin."""
    train_datasets: list[str] = field(default_factory=list)
    """The tasks to train, the main one first; MT-DNN's task_variant names work too. Default: all."""
    test_datasets: list[str] = field(default_factory=list)
    """The tasks or task_variant data sets whose dev and test files to use. Default: all."""
    data_dir: Path | None = None
    """The folder of the files of an MT-DNN task file. Default: that of the task file."""
    encoding: str | None = None
    """The data files' encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    max_seqlen: int | None = None
    """The most tokens in a row, [CLS] and [SEP] included. Default: the model's positions, up to 512."""
    max_answer_len: int | None = None
    """The most tokens in an answer of a span task. Default: the longest training answer's, at least 30."""

    def __post_init__(self) -> None:
        self.tasks, self.from_pretrained = file_or_tasks(self.tasks), str(self.from_pretrained)
        self.data_dir = self.data_dir and Path(self.data_dir)
        self.train_datasets, self.test_datasets = _names(self.train_datasets), _names(self.test_datasets)
        require_range(self, "max_seqlen", low=SHORTEST_ROW)
        require_range(self, "max_answer_len", low=1)


@dataclass(kw_only=True)
class FinetuneOptions(
    LoopOptions, OptimizerOptions, SmartOptions, MixOptions, DamageOptions, TaskFileOptions
):
    epochs: float = 3
    """Passes over the tasks."""
    max_steps: int | None = None
    """Updates to make, instead of --epochs."""
    bsz: int = 32
    """Examples in one forward pass of one process."""
    lr: float = 5e-5
    """Peak learning rate."""
    warmup: float = 0.1
    """The share of the run in which the rate rises to its peak."""
    warmup_steps: int | None = None
    """The warm-up in steps, instead of --warmup."""
    optimizer: Literal["adamw", "adamax", "radam", "sgd"] = "adamw"
    """adamax, radam and sgd are MT-DNN's. Its adamax has no bias correction."""
    layer_decay: float = 1.0
    """Each layer's rate as a share of that of the layer above it."""
    eval_steps: int | None = None  # type: ignore[assignment]
    """Steps between evaluations on the dev files; 0 for only at the end. Default: an epoch."""
    save_steps: int | None = None  # type: ignore[assignment]
    """Steps between checkpoints; 0 for none by step count. Default: an epoch."""
    best_metric: str | None = None
    """The model with the best value of this metric is kept in SAVE_DIR/best.
    Default: eval_score, the mean of each dev file's first metric."""
    freeze_encoder: bool = False
    """Train only the heads."""
    num_hidden_layers: int | None = None
    """Keep only this many of the encoder's first layers."""
    keep_heads: bool = True
    """Go on from the model's own head where it has one for a task of that name, type and labels.
    A published model's head has no name, so it needs only the type and the labels."""
    init_ratio: float = 1.0
    """New heads start with a standard deviation of 0.02 times this."""
    dropout: float | None = None
    """Replaces every dropout rate of the encoder."""
    dropout_p: float = 0.1
    """Dropout before a head, unless its task has a dropout_p."""
    dropout_w: float = 0.0
    """The chance that a training token becomes [UNK]."""
    mkd_opt: int = 0
    """Above 0, also learn from the softlabel of MT-DNN's preprocessed rows."""
    answer_num_turn: int = SAN_TURNS
    """How often the head of a task with enable_san reads the premise."""
    answer_mem_drop_p: float = 0.1
    """The chance that training leaves out one of those turns."""
    answer_mem_type: Literal[0, 1] = 1
    """1 answers by the mean of the turns, and 0 by the last one."""

    def __post_init__(self) -> None:
        for base in (TaskFileOptions, MixOptions, SmartOptions, OptimizerOptions, LoopOptions):
            base.__post_init__(self)
        require_range(self, "epochs", low=1e-6)
        require_range(self, "init_ratio", "mkd_opt", low=0)
        require_range(self, "warmup", "layer_decay", low=0, high=1)
        require_range(self, "dropout", "dropout_p", "dropout_w", "answer_mem_drop_p", low=0, high=0.99)
        require_range(self, "num_hidden_layers", "max_steps", low=1)
        require_range(self, "answer_num_turn", low=1, high=MOST_SAN_TURNS)
        require_range(self, "answer_mem_type", low=0, high=1)


def _names(given: list[str] | str) -> list[str]:
    """MT-DNN puts commas between them."""
    return (given if isinstance(given, str) else " ".join(given)).replace(",", " ").split()

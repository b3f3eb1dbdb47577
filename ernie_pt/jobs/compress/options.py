"""The options of compression."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from tyro.conf import Positional

from ernie_pt.errors import InputError, require_range
from ernie_pt.jobs.common.options import SHORTEST_ROW
from ernie_pt.runs.options import LoopOptions, OptimizerOptions, PrecisionName, wanted_precision
from ernie_pt.tasks.given.tasks import TasksOption, file_or_tasks

USUAL_MINUTES = 30.0


@dataclass(kw_only=True)
class SourceOptions:
    model: Positional[str]
    """The teacher: a fine-tuned or a sentence-transformers model, as a folder or a Hugging Face name."""
    speedup: float | None = None
    """Cut the teacher down to a student that needs this many times fewer FLOPs."""
    student: str | None = None
    """A small pretrained model to train instead of a cut."""
    tasks: TasksOption | None = None
    """A task file, as for finetune. Its rows need no labels; those of its dev file give the scores."""
    task: str | None = None
    """The task to keep, if the model or the task file has several."""
    data_dir: Path | None = None
    """The folder of the files of an MT-DNN task file. Default: that of the task file."""
    text: list[str] = field(default_factory=list)
    """Unlabelled files, folders or globs: a text a line or a record, or the task's own two columns."""
    text_key: str = "text"
    """The column or key of the text."""
    pairs: bool = False
    """The model reads pairs of texts. Only a published one that is given no such rows needs to be told."""
    encoding: str | None = None
    """The files' encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    max_seqlen: int | None = None
    """The most tokens in a row. Default: the teacher's."""
    drop_unused_words: bool = False
    """Leave out of the student's WordPiece vocabulary the words that the rows and the text never need."""

    def __post_init__(self) -> None:
        self.model, self.student = str(self.model), self.student and str(self.student)
        self.tasks = None if self.tasks is None else file_or_tasks(self.tasks)
        self.data_dir = self.data_dir and Path(self.data_dir)
        self.text = [str(each) for each in ([self.text] if isinstance(self.text, str | Path) else self.text)]
        if (self.speedup is None) == (self.student is None):
            raise InputError(
                "Give either --speedup, to cut the teacher down, or --student with a small model."
            )
        if not (self.tasks or self.text):
            raise InputError("The student needs texts to learn on. Give --tasks, --text or both.")
        require_range(self, "speedup", low=1, high=10_000)
        require_range(self, "max_seqlen", low=SHORTEST_ROW)


@dataclass(kw_only=True)
class CompressOptions(LoopOptions, OptimizerOptions, SourceOptions):
    budget_minutes: float | None = None
    """End within about this many minutes. Default: 30, unless --epochs or --max_steps is given."""
    epochs: float | None = None
    """Passes over the examples, instead of a budget."""
    max_steps: int | None = None
    """Updates to make, instead of a budget."""
    max_examples: int | None = None
    """Learn on no more examples than this, the task's rows first. A budget chooses it."""
    bsz: int = 32
    """Examples in one forward pass of one process."""
    precision: PrecisionName | None = None
    """Number format of the matmuls. Default: auto, the device's fastest safe one."""
    lr: float | None = None
    """Peak learning rate. Default: 0.2 over the student's width, up to 1e-3, and less below --speedup 3."""
    warmup_steps: int | None = None
    """Steps in which the rate rises to its peak. Default: a twentieth of the run."""
    temperature: float = 2.0
    """Divides both models' logits in the loss on the outputs."""
    state_weight: float = 1.0
    """The factor of the loss on the layers' states; 0 for the outputs alone."""
    int8: bool = True
    """End by writing the student for ONNX Runtime in int8, in SAVE_DIR/int8."""

    def __post_init__(self) -> None:
        for base in (SourceOptions, OptimizerOptions, LoopOptions):
            base.__post_init__(self)
        given = [
            name for name in ("max_steps", "epochs", "budget_minutes") if getattr(self, name) is not None
        ]
        if len(given) > 1:
            raise InputError(f"--{given[0]} and --{given[1]} both set the run's length; give only one.")
        self.precision = cast(PrecisionName, wanted_precision(self) or "auto")
        self.budget_minutes = self.budget_minutes if given else USUAL_MINUTES
        require_range(self, "budget_minutes", low=0.01)
        require_range(self, "epochs", low=1e-6)
        require_range(self, "max_steps", "max_examples", low=1)
        require_range(self, "temperature", low=0.01, high=100)
        require_range(self, "state_weight", low=0)

"""The options of the commands that use a trained model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from tyro.conf import Positional

from ernie_pt.errors import InputError, require_choices, require_range
from ernie_pt.prepare.corpus import ReadingOptions
from ernie_pt.runs.options import PrecisionName
from ernie_pt.tasks.given.rows import RowsOption, file_or_rows
from ernie_pt.tasks.task import Cut
from propeller_data.options import Masking, PairTask

SHORTEST_ROW = 8
Pooling = Literal["auto", "first", "mean", "pooled", "tokens"]


@dataclass(kw_only=True)
class UseOptions:
    model: Positional[str]
    """A model folder or a Hugging Face name."""
    weights: Path | None = None
    """A weights file to use instead of the one in that folder, such as upstream's ckpt.bin."""
    json: bool = False
    """Print one JSON document."""
    threads: int | None = None
    """CPU threads. Default: all the cores."""


@dataclass(kw_only=True)
class FillMaskOptions(UseOptions):
    texts: Positional[list[str]]
    """Texts, each with one [MASK] or more."""
    top_k: int = 5
    """Suggestions for each mask."""

    def __post_init__(self) -> None:
        self.texts = _listed(self.texts)
        if not self.texts:
            raise InputError('Give a text after the model, such as "Paris is the [MASK] of France."')
        require_range(self, "top_k", low=1)


@dataclass(kw_only=True)
class EvaluateOptions(ReadingOptions, UseOptions):
    file: Positional[RowsOption | None] = None
    """A labelled file, on which to score a fine-tuned model."""
    task: str | None = None
    """The task of that file. A model with one task needs no name."""
    text_columns: list[str] = field(default_factory=list)
    """That file's text columns. Default: as in training, or for a published model the usual names."""
    label_column: str | None = None
    """Its column of labels, with the same default."""
    labels: list[str] = field(default_factory=list)
    """The model's labels, in the order of the numbers that the file has in their place."""
    may_abstain: bool = False
    """Let an answer model give no answer. One that was tuned here on such questions does so anyway."""
    passages: RowsOption | None = None
    """The file that an embedding task's queries search. Default: their own positives and negatives."""
    data_dir: str | None = None
    """Shards: a folder, a file or a quoted glob. If some of them are held out, only those are scored."""
    text: list[str] = field(default_factory=list)
    """Text files, folders or globs, instead of --data_dir; - is standard input."""
    eval_examples: int = 0
    """Score a fixed sample of this many examples; 0 for all."""
    bsz: int = 32
    """Examples in one forward pass. It does not change the scores."""
    max_seqlen: int | None = None
    """The most tokens in a row. Default: that of the run that made the model, or else 256."""
    pair_task: PairTask | None = None
    """Also score the pair head on this task. Default: the run's, or else none."""
    masking: Masking | None = None
    """Mask whole words, single tokens or spans. Default: the run's, or else word."""
    mask_rate: float | None = None
    """The share of tokens to predict. Default: the run's, or else 0.15."""
    precision: PrecisionName | None = None
    """Number format of the matmuls. Default: auto on a GPU, which is its fastest, and fp32 on a CPU."""
    fused_ops: bool = True
    """Use the device's fused operators, after checking each against the plain one."""

    def __post_init__(self) -> None:
        self.text = _listed(self.text)
        self.file = None if self.file is None else file_or_rows(self.file)
        self.passages = None if self.passages is None else file_or_rows(self.passages, "the given passages")
        if sum(map(bool, (self.data_dir, self.text, self.file))) != 1:
            raise InputError(
                "Give either --data_dir with shards, or --text with text files, or a labelled file."
            )
        self.text_columns, self.labels = _listed(self.text_columns), _listed(self.labels)
        for name in ("task", "text_columns", "label_column", "labels", "may_abstain", "passages"):
            if getattr(self, name) and not self.file:
                raise InputError(f"--{name} needs a labelled file after the model.")
        require_choices(self)
        require_range(self, "eval_examples", low=0)
        require_range(self, "bsz", low=1)


@dataclass(kw_only=True)
class EncodeOptions(UseOptions):
    inputs: Positional[list[str]] = field(default_factory=list)
    """Files with a text a line, or tables, JSON, Parquet, Arrow or .xlsx. - is standard input."""
    texts: list[str] = field(default_factory=list)
    """The texts themselves, instead of files."""
    out: Path | None = None
    """The .npy file to write. With --pooling tokens, NAME.lengths.npy beside it has each text's tokens."""
    pooling: Pooling = "auto"
    """The first token's state, the mean state, the pooler's output, or a vector for each token.
    auto is mean, or all that a sentence-transformers model does: pooling, normalising, prompt and length."""
    normalize: bool = False
    """Scale each vector to length 1, even if the model does not."""
    width: int | None = None
    """Keep this many of each vector's first numbers, before any scaling: a nested width of its training."""
    prompt: str | None = None
    """Put this before each text, such as "query: ". Default: with auto, the model's default prompt."""
    prompt_name: str | None = None
    """Instead of --prompt, the name of one that a sentence-transformers model has."""
    max_seqlen: int | None = None
    """Cut longer texts to this many tokens, [CLS] and [SEP] included.
    Default: that of the run that made the model, or of its modules, or else the model's limit."""
    batch_tokens: int = 2048
    """About this many tokens go into one forward pass."""
    format: Literal["auto", "lines", "jsonl"] = "auto"
    """A text a line, or JSON. auto looks at each file, and also finds tables."""
    text_key: str = "text"
    """The column or key of the text."""
    encoding: str | None = None
    """The files' encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    precision: PrecisionName | None = None
    """Number format of the matmuls. Default: auto on a GPU, which is its fastest, and fp32 on a CPU."""
    fused_ops: bool = True
    """Use the device's fused operators, after checking each against the plain one."""

    def __post_init__(self) -> None:
        self.inputs, self.texts = _listed(self.inputs), _listed(self.texts)
        if bool(self.inputs) == bool(self.texts):
            raise InputError("Give either files after the model, or --texts.")
        if self.pooling not in get_args(Pooling):
            raise InputError(f"--pooling is {self.pooling!r}, but must be {', '.join(get_args(Pooling))}.")
        if self.prompt is not None and self.prompt_name is not None:
            raise InputError("Give either --prompt or --prompt_name.")
        self.out = Path(self.out) if self.out else None
        if self.out and (self.out.suffix != ".npy" or self.out.is_dir()):
            raise InputError(f"--out is {self.out}, but must be a file whose name ends in .npy.")
        require_range(self, "max_seqlen", low=3)
        require_range(self, "batch_tokens", "width", low=1)
        require_choices(self)


@dataclass(kw_only=True)
class GenerateOptions(UseOptions):
    prompts: Positional[list[str]] = field(default_factory=list)
    """Texts to continue. With none, the model starts a text of its own."""
    max_new_tokens: int = 50
    """The most tokens to add to each."""
    temperature: float = 1.0
    """Lower is more predictable; 0 is greedy, and always takes the likeliest token."""
    top_k: int | None = None
    """Draw only from this many of the likeliest tokens."""
    seed: int = 0
    """Seeds the draws."""
    stop_at_sep: bool = True
    """Stop when the model ends its text with [SEP]. Otherwise [SEP] is never drawn."""
    max_seqlen: int | None = None
    """The model's row length; past it, the oldest tokens slide out of view.
    Default: that of the run that made the model, or else the model's limit."""
    cache: bool = True
    """Keep earlier tokens' keys and values, instead of computing them again for each new token."""

    def __post_init__(self) -> None:
        self.prompts = _listed(self.prompts) or [""]
        require_range(self, "max_new_tokens", "top_k", low=1)
        require_range(self, "temperature", "seed", low=0)
        require_range(self, "max_seqlen", low=3)


def _listed(given: Iterable[str] | str | Path) -> list[str]:
    """Turn one text or name, or several, into a list of strings."""
    items = [given] if isinstance(given, str | Path) else list(given)
    for number, item in enumerate(items, 1):
        if not isinstance(item, str | Path):
            raise InputError(f"Item {number} is {item!r:.60}, but must be a string.")
    return list(map(str, items))


@dataclass(kw_only=True)
class PredictOptions:
    model: Positional[str]
    """A folder from ernie-pt finetune, or the folder or Hugging Face name of another fine-tuned model."""
    file: Positional[RowsOption]
    """Rows like the task's own, or a .txt file with a text a line. - is standard input."""
    task: str | None = None
    """The task whose head to use. A model with one task needs no name."""
    out: Path | None = None
    """The file to write. Default: standard output."""
    format: Literal["jsonl", "tsv"] | None = None
    """JSON lines, or GLUE's submission table. Default: tsv if --out ends so, and otherwise jsonl."""
    text: list[str] = field(default_factory=list)
    """The file's text columns, if they are not called as in training."""
    columns: list[str] = field(default_factory=list)
    """The name of every column, for a table without a header. Default: the task's."""
    lines: bool = False
    """Take each line as one text, whatever the file looks like."""
    cut: Cut | None = None
    """How a tagger cuts plain text into what it tags. Default: as its training text was cut."""
    may_abstain: bool = False
    """Let an answer model give no answer. One that was tuned here on such questions does so anyway."""
    id: str | None = None
    """The file's column of ids. Default: the task's; or one called id, uid, idx or index; or row numbers."""
    encoding: str | None = None
    """The file's encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    max_seqlen: int | None = None
    """The most tokens in a row. Default: as in training."""
    precision: PrecisionName | None = None
    """Number format of the matmuls. Default: auto on a GPU, which is its fastest, and fp32 on a CPU."""
    fused_ops: bool = True
    """On a large file, use the device's fused operators, after checking each against the plain one."""
    threads: int | None = None
    """CPU threads. Default: all the cores."""

    def __post_init__(self) -> None:
        self.model, self.out = str(self.model), self.out and Path(self.out)
        self.file = file_or_rows(self.file)
        self.text, self.columns = _listed(self.text), _listed(self.columns)
        require_choices(self)
        require_range(self, "max_seqlen", low=SHORTEST_ROW)
        if self.out and self.out.is_dir():
            raise InputError(f"--out {self.out} is a folder, but must be a file.")
        if self.out and isinstance(self.file, str) and self.out.resolve() == Path(self.file).resolve():
            raise InputError(f"--out {self.out} is the input file. Choose another name.")


@dataclass(kw_only=True)
class FolderOptions:
    model: Positional[str]
    """A model folder or a Hugging Face name."""
    out: Path
    """The folder to make. It must be new or empty."""
    weights: Path | None = None
    """A weights file, such as upstream's ckpt.bin, to use in place of the model's own."""
    threads: int | None = None
    """CPU threads. Default: all the cores."""

"""The options of pretraining."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import tyro

from ernie_pt.errors import InputError, require_range
from ernie_pt.jobs.language.recipes import CUT, RECIPES
from ernie_pt.objectives.pretraining import OBJECTIVES
from ernie_pt.prepare.readers.options import ReadingOptions, reading_given
from ernie_pt.runs.options import LoopOptions, OptimizerOptions
from propeller_data.options import DamageOptions, ExampleOptions, PairTask

if TYPE_CHECKING:
    ObjectiveName = str
    RecipeName = str
else:
    ObjectiveName = Literal[tuple(OBJECTIVES)]
    RecipeName = Literal[tuple(RECIPES)]


class Usual(int):
    """The default of an option that --budget_minutes may choose, as opposed to the same number given."""


class UsualTask(str):
    """The default of --pair_task, which a model may overrule, as opposed to the same name given."""


_USUAL_PAIR_TASK = cast(PairTask, UsualTask(ExampleOptions.pair_task))
_USUAL_BSZ, _USUAL_LENGTH, _USUAL_VOCAB_SIZE = (
    Usual(LoopOptions.bsz),
    Usual(ExampleOptions.max_seqlen),
    Usual(16_000),
)


@dataclass(kw_only=True)
class DataOptions(ReadingOptions, DamageOptions, ExampleOptions):
    objective: ObjectiveName = "mlm"  # type: ignore[assignment]
    """mlm predicts masked tokens. causal predicts each next token, with no masks and no pairs. rtd detects
    the tokens that a small generator has replaced, and gives a model that cannot fill masks."""
    max_seqlen: int = _USUAL_LENGTH
    """The most tokens in a row, [CLS] and [SEP] included."""
    pair_task: PairTask = _USUAL_PAIR_TASK
    """sop: are two segments in order or swapped? nsp: does the second follow, or come from another
    document? given: the labels stored in the shards. none: one segment a row, which is the default for a
    model without a pair head or two segment types."""
    data_dir: list[str] = field(default_factory=list)
    """Shards: a folder, files or a glob. Name several folders or quoted globs to mix corpora."""
    data_weights: list[float] | None = None
    """Each corpus's share of the examples, as in 3 1. Default: by size."""
    text: list[str] = field(default_factory=list)
    """Text files or folders, instead of --data_dir. Their shards are built in SAVE_DIR."""
    vocab: str | None = None
    """A folder, vocab.txt, SentencePiece model or Hugging Face name. Default: the model's, or the shards'."""
    vocab_size: int = _USUAL_VOCAB_SIZE
    """Size of the vocabulary that is trained for --text when no other is at hand."""
    eval_data: list[str] = field(default_factory=list)
    """Held-out shards. Default: the valid-* shards of each --data_dir."""
    eval_examples: int = 2000
    """The most examples of each held-out corpus to evaluate; 0 for all."""
    num_workers: int = 1
    """Processes of each rank that prepare batches ahead. They never change the batches."""
    check: float = 0.0
    """The chance of printing a batch as ids."""

    @property
    def is_causal(self) -> bool:
        return OBJECTIVES[self.objective].causal

    def __post_init__(self) -> None:
        ExampleOptions.__post_init__(self)
        self.data_dir, self.text, self.eval_data = map(_names, (self.data_dir, self.text, self.eval_data))
        if bool(self.data_dir) == bool(self.text):
            raise InputError("Give either --data_dir with shards, or --text with text files.")
        if self.data_dir and (given := reading_given(self)):
            raise InputError(f"--{next(iter(given))} is for --text, and not for shards. Leave it out.")
        require_range(self, "eval_examples", "num_workers", low=0)
        require_range(self, "check", low=0, high=1)


@dataclass(kw_only=True)
class ModelOptions:
    from_pretrained: str | None = None
    """Start from these weights, at step 0: a model folder or a Hugging Face name."""
    weights: Path | None = None
    """A weights file to use instead of the one in --from_pretrained, such as upstream's ckpt.bin."""
    model: str | None = None
    """The shape of a new model: tiny, mini (the default), small, base, large, modern-mini, modern-base,
    mobilebert, edgetpu-xxs, edgetpu-xs, edgetpu-s, edgetpu-m, or a JSON config file."""
    init: Literal["local", "normal"] = "local"
    """A new model's weights: with attention aimed at neighbouring words, or BERT's usual ones."""
    dropout: float | None = None
    """Replaces every dropout rate of the model. Default: its own, but see --recipe."""
    recompute: bool = False
    """Save memory by computing each layer again in the backward pass."""

    def __post_init__(self) -> None:
        if self.from_pretrained and self.model:
            raise InputError("--model starts a new model and --from_pretrained loads one; give only one.")
        if self.weights and not self.from_pretrained:
            raise InputError("--weights needs --from_pretrained, for the config and the vocabulary.")
        require_range(self, "dropout", low=0, high=0.99)


@dataclass(kw_only=True)
class PretrainOptions(LoopOptions, OptimizerOptions, ModelOptions, DataOptions):
    max_steps: int | None = None
    """Updates to make. Default: 1,000,000."""
    epochs: float | None = None
    """Passes over the data, instead of --max_steps."""
    budget_minutes: float | None = None
    """End in about this many minutes. It chooses the steps and, unless they are given, the model, precision,
    vocabulary size, length and batch."""
    bsz: int = _USUAL_BSZ
    """Examples in one forward pass of one process."""
    recipe: RecipeName | None = None
    """transfer, the default for a new model, fine-tunes best: it adds to quick a head that matches words
    between two texts, side losses for it, word shapes, a cased vocabulary for --text and a sampled softmax.
    quick starts word vectors from the text, trains them at 3 times the rate, masks more at first, leaves out
    a preset's dropout for up to 5 passes, and scales the saved tables. cut, the default for distill
    --speedup, has that matching head and no dropout, and freezes the tables. plain has none of that, and is
    what a loaded model and a copy of a teacher get."""
    early_mask_rate: float | None = None
    """The mask rate of the first --early_mask_steps. Default: twice --mask_rate, up to 0.3."""
    early_mask_steps: int | None = None
    """Steps at --early_mask_rate; 0 for none. Default: 70% of the run if that rate is given, or with
    --recipe transfer or quick and a learning rate that falls over the run's steps; else none."""
    pair_weight: float = 1.0
    """The pair loss's factor in the loss."""
    pair_warmup_steps: int = 0
    """Steps in which that factor rises to its full value."""
    run_config: str = ""
    """Accepted and unused, as upstream."""
    hparam: tyro.conf.UseAppendAction[list[list[str]]] = field(default_factory=list)
    """Accepted and unused, as upstream."""

    def __post_init__(self) -> None:
        DataOptions.__post_init__(self)
        ModelOptions.__post_init__(self)
        OptimizerOptions.__post_init__(self)
        LoopOptions.__post_init__(self)
        require_range(self, "max_steps", low=1)
        require_range(self, "epochs", "pair_weight", "pair_warmup_steps", "early_mask_steps", low=0)
        require_range(self, "early_mask_rate", low=0, high=1)
        require_range(self, "budget_minutes", low=0.01)
        lengths = [
            name for name in ("max_steps", "epochs", "budget_minutes") if getattr(self, name) is not None
        ]
        if len(lengths) > 1:
            raise InputError(f"--{lengths[0]} and --{lengths[1]} both set the run's length; give only one.")
        if self.budget_minutes is None:
            vars(self).update(
                {name: int(value) for name, value in vars(self).items() if isinstance(value, Usual)}
            )
        if not self.starts_new_model and self.recipe and RECIPES[self.recipe].only_for_new_models:
            raise InputError(f"--recipe {self.recipe} is for a new model. Leave it out.")
        if self.recipe == CUT.name and not self.starts_from_cut:
            raise InputError("--recipe cut is for a student that distill --speedup cuts. Leave it out.")
        if self.is_causal and (self.early_mask_rate is not None or self.early_mask_steps):
            raise InputError("--early_mask_rate and --early_mask_steps are for a masked LM. Leave them out.")

    @property
    def starts_new_model(self) -> bool:
        return not self.from_pretrained

    @property
    def starts_from_cut(self) -> bool:
        return False

    @property
    def is_shaped(self) -> bool:
        """Whether the model's shape and vocabulary are settled, so that a budget may not choose them."""
        return bool(self.from_pretrained)


def _names(given: list[str] | str | Path) -> list[str]:
    """Turn one name, or a list of them, into a list of strings."""
    return [str(name) for name in ([given] if isinstance(given, str | Path) else given)]

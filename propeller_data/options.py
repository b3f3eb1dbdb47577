"""The options that decide what a training example looks like, and what a damaged shard does."""

from dataclasses import dataclass, fields
from typing import Literal, get_args

from propeller_data.errors import InputError
from propeller_data.tokens import BERT_TEMPLATE

PairTask = Literal["sop", "nsp", "given", "none"]
Masking = Literal["word", "token", "span"]
Objective = Literal["mlm", "causal"]


@dataclass(kw_only=True)
class ExampleOptions:
    max_seqlen: int = 256
    """The most tokens in a row, [CLS] and [SEP] included."""
    mask_rate: float = 0.15
    """The share of tokens to predict."""
    pair_task: PairTask = "sop"
    """sop: are two segments in order or swapped? nsp: does the second follow, or come from another
    document? given: the labels stored in the shards. none: one segment a row."""
    masking: Masking = "word"
    """Mask whole units (words, phrases and entities), single tokens, or runs of units."""
    max_span: int = 3
    """The most units in a run, with --masking span."""
    objective: Objective = "mlm"
    """mlm predicts masked tokens. causal predicts each next token, with no masks and no pairs."""

    @property
    def is_causal(self) -> bool:
        """Whether every token is a target, with no masks and no pairs."""
        return self.objective == "causal"

    def __post_init__(self) -> None:
        kinds = {field.name: field.type for field in fields(self)}  # a subclass may offer more objectives
        for name in ("pair_task", "masking", "objective"):
            if getattr(self, name) not in get_args(kinds[name]):
                choices = ", ".join(get_args(kinds[name]))
                raise InputError(f"--{name} is {getattr(self, name)!r}, but must be one of {choices}.")
        is_single = self.is_causal or self.pair_task == "none"
        shortest = BERT_TEMPLATE.single_specials + 1 if is_single else BERT_TEMPLATE.pair_specials + 2
        if self.max_seqlen < shortest:
            raise InputError(f"--max_seqlen is {self.max_seqlen}, but must be at least {shortest}.")
        if not 0 <= self.mask_rate <= 1:
            raise InputError(f"--mask_rate is {self.mask_rate}, but must be between 0 and 1.")
        if not 1 <= self.max_span <= 1000:
            raise InputError(f"--max_span is {self.max_span}, but must be between 1 and 1000.")


def in_effect(options: ExampleOptions) -> ExampleOptions:
    """Copy the options without a subclass's fields or objectives, and without a pair task if causal."""
    values = {field.name: getattr(options, field.name) for field in fields(ExampleOptions)}
    values |= {"objective": "causal", "pair_task": "none"} if options.is_causal else {"objective": "mlm"}
    return ExampleOptions(**values)


@dataclass(kw_only=True)
class DamageOptions:
    skip_damaged_shards: bool = False
    """Pass over what cannot be read instead of stopping, and name and count each such shard."""

"""What the data pipeline needs to know of a vocabulary: its special ids, and where they stand in a row."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class RowTemplate:
    """The places of the special tokens in a row: CLS text SEP, or CLS first SEP [SEP] second SEP."""

    separators: int
    """How many SEP stand between the segments of a pair."""
    types_differ: bool
    """Whether the second segment and its closing SEP have the type id 1. Every other token has 0."""

    @property
    def single_specials(self) -> int:
        """The number of special tokens in a row of one text."""
        return 2

    @property
    def pair_specials(self) -> int:
        """The number of special tokens in a row of two segments."""
        return self.single_specials + self.separators

    @property
    def first_start(self) -> int:
        """The position of the first segment's first token."""
        return 1

    def second_start(self, first_length: int) -> int:
        """Give the position of the second segment's first token, if the first has `first_length` tokens."""
        return self.first_start + first_length + self.separators


BERT_TEMPLATE = RowTemplate(separators=1, types_differ=True)
ROBERTA_TEMPLATE = RowTemplate(separators=2, types_differ=False)


@dataclass(frozen=True)
class TokenSpace:
    """A vocabulary's size, the ids of its special tokens, and its row template."""

    size: int
    pad_id: int
    cls_id: int
    sep_id: int
    mask_id: int
    unk_id: int
    template: RowTemplate = BERT_TEMPLATE

    @property
    def special_ids(self) -> tuple[int, ...]:
        return (self.pad_id, self.cls_id, self.sep_id, self.mask_id, self.unk_id)

    def join(self, first: Sequence[int], second: Sequence[int] = ()) -> tuple[list[int], list[int]]:
        """Lay out one row, and return its token ids and type ids. An empty `second` makes a single text."""
        if not len(second):
            ids = [self.cls_id, *first, self.sep_id]
            return ids, [0] * len(ids)
        head = [self.cls_id, *first, *[self.sep_id] * self.template.separators]
        tail = [*second, self.sep_id]
        return head + tail, [0] * len(head) + [int(self.template.types_differ)] * len(tail)

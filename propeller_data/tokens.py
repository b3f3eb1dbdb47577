"""What the data pipeline needs to know of a vocabulary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TokenSpace:
    size: int
    pad_id: int
    cls_id: int
    sep_id: int
    mask_id: int
    unk_id: int

    @property
    def special_ids(self) -> tuple[int, ...]:
        return (self.pad_id, self.cls_id, self.sep_id, self.mask_id, self.unk_id)

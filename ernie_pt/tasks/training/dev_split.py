"""Sets aside part of a task's training examples as its dev set."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of


def split_off_dev(
    task: Task, examples: Sequence[Example], ratio: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Give the examples to train on and those to score, each in their order.

    Duplicates stay together, and each class gives `ratio` of its examples but keeps some to train on.
    The choice depends on the texts and not on their order.
    """
    kind = type_of(task)
    groups: dict[bytes, list[Example]] = defaultdict(list)
    for example in examples:
        groups[_shuffled_key(task, example, seed)].append(example)
    totals = kind.count_labels(task, examples)
    by_class: dict[str, list[list[Example]]] = defaultdict(list)
    for _, group in sorted(groups.items()):
        # Of several labels, the rarest is the one that a split would most easily lose.
        rarest = min(kind.count_labels(task, group), key=lambda name: (totals[name], name), default="")
        by_class[rarest].append(group)
    held_out: set[int] = set()
    wanted = 0.0
    for _, own in sorted(by_class.items()):
        wanted += ratio * sum(map(len, own))  # what rounding leaves over goes to the next class
        for group in own[1:]:
            if len(group) <= 2 * (wanted - len(held_out)):
                held_out.update(map(id, group))
        wanted = min(wanted, len(held_out) + 0.5)
    if not held_out:
        raise InputError(
            f"{task.name}: dev_ratio {ratio:g} sets aside none of its {len(groups):,} different texts. "
            "Raise it, or give the task a `dev` file."
        )
    return [e for e in examples if id(e) not in held_out], [e for e in examples if id(e) in held_out]


def _shuffled_key(task: Task, example: Example, seed: int) -> bytes:
    """Hash what duplicates share: their letters and digits, whatever the case, width or spacing."""
    if example.tokenised:
        texts = [str(example.tokenised[0]["token_id"])]
    else:
        shared = (unicodedata.normalize("NFKC", text) for text in type_of(task).shared_texts(example))
        texts = sorted("".join(filter(str.isalnum, text.casefold())) or text for text in shared)
    return hashlib.blake2b(repr((seed, texts)).encode(), digest_size=16).digest()

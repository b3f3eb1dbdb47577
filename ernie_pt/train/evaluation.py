"""The global mean of each of an objective's terms over held-out batches."""

from collections.abc import Iterable
from typing import Any

from ernie_pt.train.objective import Objective, count_names
from ernie_pt.train.parallel.ranks import Ranks


def mean_terms(
    objective: Objective, batches: Iterable[Any], ranks: Ranks, prefix: str = "eval_"
) -> dict[str, float]:
    """Average each term over the `batches` of all ranks. A term that nothing counted towards is left out."""
    terms = objective.terms(0)
    sums, counts = dict.fromkeys(terms, 0.0), dict.fromkeys(count_names(terms), 0.0)
    for batch in batches:
        for name, value in objective(batch).items():
            sums[name] += value.item()
        for name, count in objective.counts(batch).items():
            if name in counts:
                counts[name] += count
    sums, counts = ranks.sum(sums), ranks.sum(counts)
    return {
        prefix + name: sums[name] / counts[term.count] for name, term in terms.items() if counts[term.count]
    }

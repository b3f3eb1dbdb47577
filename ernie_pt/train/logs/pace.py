"""How fast the steps since the last line of the log went."""

from collections import defaultdict
from collections.abc import Mapping


class Pace:
    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self._sums: dict[str, float] = defaultdict(float)

    def add(self, totals: Mapping[str, float], seconds: float) -> None:
        """Count a step, from its `totals` over all ranks."""
        for name in ("tokens", "flops", "waited"):
            self._sums[name] += totals[name]
        self._sums["seconds"] += seconds

    def take(self) -> dict[str, float]:
        rates = {name: total / self._sums["seconds"] for name, total in self._sums.items()}
        self._sums.clear()
        speeds = {"tokens_per_s": round(rates["tokens"], 1)}
        if rates["flops"]:
            speeds["flops_per_s"] = round(rates["flops"])
        return speeds | {"data_wait": round(min(rates["waited"] / self._ranks, 1), 4)}

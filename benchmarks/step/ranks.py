r"""Tokens a second of two CPU ranks with one core each, as a multiple of one rank on one core. Linux only.

    PYTHONPATH=. python -m paddle.distributed.launch --nproc_per_node 2 --host 127.0.0.1 \
        benchmarks/step/ranks.py SHARDS

Three kinds of step take turns, with the same rows for each rank. In the second the ranks do not talk, which
shows what the machine itself allows.
"""

import logging
import os
from dataclasses import dataclass
from statistics import median
from typing import Literal

import tyro

from benchmarks.step.ours import plan, stepper
from benchmarks.step.peers import WARMUP_STEPS, settings_for
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.train.parallel.ranks import Ranks

ONE, APART, TOGETHER = "one rank", "two that do not talk", "two ranks"


@dataclass
class Options:
    shards: tyro.conf.Positional[str]
    """A folder from ernie-pt build."""
    model: str = "mini"
    max_seqlen: int = 128
    tokens: int | None = None
    """Rows times length in each rank's step."""
    vocab_size: int = 30_522
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    steps: int = 7


def main(options: Options) -> None:
    logging.disable(logging.INFO)
    ranks, cores = Ranks.from_launcher(), sorted(os.sched_getaffinity(0))
    if ranks.count != 2 or len(cores) < 2:
        raise SystemExit("This needs two cores and the launcher; see --help.")
    os.sched_setaffinity(0, {cores[ranks.rank]})
    set_threads(1)
    precision = choose_precision(options.precision)
    with using(choose_operators(precision=precision)):
        compare(options, ranks, precision)


def compare(options: Options, ranks: Ranks, precision: Precision) -> None:
    settings = settings_for(options.model, options.max_seqlen, options.tokens, options.vocab_size)
    lone_run, shared_run = (plan(settings | {"shards": options.shards}) for _ in range(2))
    ranks.connect()
    alone, together = stepper(lone_run, Ranks(), precision), stepper(shared_run, ranks, precision)

    rates: dict[str, list[float]] = {ONE: [], APART: [], TOGETHER: []}
    for _ in range(WARMUP_STEPS + options.steps):
        for kind, step in ((ONE, alone), (APART, alone), (TOGETHER, together)):
            work = (0, 0.0)
            if ranks.is_leader or kind != ONE:
                batch, seconds = step()
                work = (len(batch.token_ids), seconds)
            tokens, times = zip(*ranks.gather(work), strict=True)
            rates[kind].append(sum(tokens) / max(times))
    if ranks.is_leader:
        print(f"{options.model} in {precision.name}, {settings['rows']} rows of {options.max_seqlen} a rank")
        for kind, own in rates.items():
            ratios = [rate / one for rate, one in zip(own, rates[ONE], strict=True)][WARMUP_STEPS:]
            spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"{kind:22}{median(own[WARMUP_STEPS:]):8,.0f} tokens/s  {spread}")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

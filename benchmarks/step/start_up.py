"""Seconds from a `pretrain` command to its first step: cold, as after an install, and warm.

    python -m benchmarks.step.start_up SHARDS [--earlier CHECKOUT] [--flags="--model base"]

A cold start has no compiled kernels. The contenders take turns, and a time is the median.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import tyro


@dataclass
class Options:
    shards: tyro.conf.Positional[Path]
    """A folder from ernie-pt build."""
    earlier: Path | None = None
    """A checkout of another commit of ernie-pt, to time beside this one."""
    flags: str = "--model mini --max_seqlen 64 --bsz 32"
    turns: int = 3


def seconds_to_first_step(checkout: Path, kernels: str, options: Options) -> float:
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "ernie_pt", "pretrain", *shlex.split(options.flags)]
        command += ["--data_dir", str(options.shards.resolve()), "--save_dir", run, "--log_steps", "1"]
        settings, began, lines = os.environ | {"NUMBA_CACHE_DIR": kernels}, time.perf_counter(), []
        with subprocess.Popen(
            command, cwd=checkout, env=settings, stderr=subprocess.PIPE, text=True
        ) as process:
            for line in process.stderr or ():
                if line.startswith("step 1/"):
                    process.kill()
                    return time.perf_counter() - began
                lines.append(line)
    raise SystemExit("".join(lines))


def main(options: Options) -> None:
    checkouts = {"this commit": Path(__file__).parents[2]} | (
        {"earlier": options.earlier} if options.earlier else {}
    )
    times = defaultdict(list)
    for _ in range(options.turns):
        for name, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as kernels:
                for start in ("cold", "warm"):
                    times[name, start].append(seconds_to_first_step(checkout, kernels, options))
    for (name, start), each in times.items():
        print(f"{name}, {start}: {median(each):.1f} s ({min(each):.1f} to {max(each):.1f})")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

"""Runs `ernie-pt build` in one process, and measures it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    """User and system CPU time, which other work on the machine hardly changes."""
    megabytes: float
    """The peak resident memory."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} CPU s, peak {self.megabytes:.0f} MB"


# A child's peak starts at its parent's, so a small process in between starts the build.
_RELAY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); "
    "use = resource.getrusage(resource.RUSAGE_CHILDREN); print(use.ru_utime + use.ru_stime, use.ru_maxrss)"
)


def measure_build(corpus: Path, vocab: Path, out: Path, *flags: str) -> Cost:
    """Build with no workers, so that one process has all of the time and the memory."""
    build = ["-m", "ernie_pt", "build", corpus, "--vocab", vocab, "--out", out, "--num_workers", "1", *flags]
    command = [sys.executable, "-c", _RELAY, sys.executable, *map(str, build)]
    one_thread = os.environ | {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}
    seconds, kibibytes = subprocess.check_output(command, env=one_thread).split()
    return Cost(float(seconds), int(kibibytes) * 1024 / 1e6)

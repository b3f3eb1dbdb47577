"""Helpers that tests share."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
GOLDEN = ROOT / "tests" / "golden"
STORED = ROOT / "tests" / "stored"


def run_python(*arguments, check=True, timeout=180, env=None, **options):
    """Run a real Python process with one thread."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, "OMP_NUM_THREADS": "1", **(env or {})},
        **options,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_cli(*arguments, **options):
    return run_python("-m", "ernie_pt", *arguments, **options)


def refusal(*arguments, **options):
    """The message of a command that must fail cleanly."""
    result = run_cli(*arguments, check=False, **options)
    assert result.returncode != 0 and "Traceback" not in result.stderr, result.stdout + result.stderr
    return result.stderr


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher_arguments(ranks, script, *flags, launcher_flags=()):
    launcher = ["-m", "paddle.distributed.launch", "--nproc_per_node", ranks, "--host", "127.0.0.1"]
    return [*map(str, [*launcher, *launcher_flags, script, *flags]), "--threads", "1"]


def launch(ranks, script, *flags, cwd, **options):
    """Run a training script on CPU ranks. The launcher leaves its logs in `cwd`."""
    return run_python(*launcher_arguments(ranks, script, *flags), cwd=cwd, **{"timeout": 300, **options})

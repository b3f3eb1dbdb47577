"""Helpers that tests share."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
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


class Launch:
    """A Python process in the background, with all that descends from it, orphans included."""

    def __init__(self, arguments, cwd, **options):
        self._mark, self._log = uuid.uuid4().hex, tempfile.TemporaryFile()  # noqa: SIM115
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        own = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback, "ERNIE_PT_TEST_LAUNCH": self._mark}
        self.process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | own,
            stdout=self._log,
            stderr=self._log,
            **options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self._log.close()

    def family(self):
        """The living ones."""
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.create_time() >= self.process.create_time() and (
                    process.environ().get("ERNIE_PT_TEST_LAUNCH") == self._mark
                ):
                    found.append(process)
        return found

    def ranks(self):
        """The launcher's children, in the order of their ranks."""
        found = {}
        for child in self.process.children():
            with suppress(psutil.Error, KeyError):
                found[int(child.environ()["PADDLE_TRAINER_ID"])] = child
        return [found[rank] for rank in sorted(found)]

    def output(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def wait_until(self, condition, timeout=180, pause=0.03):
        deadline = time.monotonic() + timeout
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.output()
            time.sleep(pause)

    def finish(self, timeout=180):
        """The exit status, once no process of the family is left."""
        deadline = time.monotonic() + timeout
        while self.process.poll() is None or self.family():
            assert time.monotonic() < deadline, f"{self.family()} are left.\n{self.output()}"
            time.sleep(0.1)
        return self.process.returncode

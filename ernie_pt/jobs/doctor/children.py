"""Runs the checks that need Paddle in other processes, which may crash or hang, and reads their answers."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

import ernie_pt
from ernie_pt.host import cpu, paddle_build
from ernie_pt.jobs.doctor.finding import Finding
from ernie_pt.jobs.doctor.trial import Trial, judge

_RANK_SCRIPT = """
import pathlib
from ernie_pt.train.parallel.ranks import Ranks
ranks = Ranks.from_launcher()
ranks.connect()
pathlib.Path(f"sum-{ranks.rank}").write_text(str(int(ranks.sum({"x": ranks.rank + 1})["x"])))
"""
_CLUSTER_SETTINGS = ("PADDLE_", "MASTER_", "POD_IP", "DISTRIBUTED_TRAINER_")  # they would name other hosts
_REMEDIES = {
    "SIGILL": "Paddle's wheels need a processor with AVX. Use another machine, or build Paddle for this one.",
    "libgomp": "Install the OpenMP runtime: on Debian and Ubuntu, apt-get install libgomp1.",
    "setuptools": "Run: pip install setuptools",
    "libcu": f"Install Paddle again, with your driver's CUDA in place of cu126: {paddle_build.GPU_INSTALL}",
    "no end": "Try again on an idle machine, or with a higher --timeout.",
}


def check_device(timeout: float) -> tuple[list[Finding], int | None]:
    """Check the device in a child. Return the findings, and the number of GPUs if Paddle could count them."""
    lines, fault = _ask("device", [], timeout)
    gpus, findings = lines[0] if lines else None, [Finding(**line) for line in lines[1:]]
    if fault:
        usual = f"Install Paddle again: {paddle_build.install_command()}"
        if findings:
            usual = "If a run fails in the same way, give it --no_fused_ops."
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in fault), usual)
        subject, what = ("operators", "their check") if findings else ("device", "starting Paddle")
        findings.append(Finding(subject, "failed", f"{what} gave {fault}", remedy))
    return findings, gpus


def check_launcher(gpus: int, timeout: float) -> Finding:
    count = 1 if gpus == 1 else 2
    with _scratch() as folder:  # the launcher writes the whole environment into its logs
        (folder / "rank.py").write_text(_RANK_SCRIPT, "utf-8")
        flags = ["--nproc_per_node", str(count), "--host", "127.0.0.1", "--log_dir", "log", "rank.py"]
        fault = _run(["-m", "paddle.distributed.launch", *flags], folder, timeout)
        sums = [path.read_text() for path in folder.glob("sum-*")]
    if not fault and sums == [str(sum(range(count + 1)))] * count:
        done = f"2 processes summed a tensor over {'NCCL' if gpus else 'gloo'}, on 127.0.0.1"
        return Finding("launcher", "ok", done if count == 2 else "started 1 process, on the one GPU")
    remedy = "One process needs no launcher. For several, allow TCP on 127.0.0.1"
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        remedy = "Unset CUDA_VISIBLE_DEVICES: the launcher fails when it is empty"
    elif gpus:
        remedy += ", install NCCL, and see what NCCL_DEBUG=INFO says"
    return Finding("launcher", "failed", f"it gave {fault or f'the wrong sums, {sums}'}", f"{remedy}.")


def check_training(steps: int, preset: str | None, timeout: float) -> tuple[list[Finding], list[Trial]]:
    """Run the benchmark in a child. A crash keeps the trials that came before it."""
    lines, fault = _ask("benchmark", [str(steps), *filter(None, [preset])], timeout)
    trials = [Trial(**line) for line in lines]
    findings = [judge(trial, trials[0]) for trial in trials]
    if fault:
        remedy = (
            "If it lacked time or memory, raise --timeout or choose a smaller --benchmark_model. "
            "Otherwise, please send us the benchmark's file."
        )
        findings.append(Finding("training", "failed", f"trial {len(trials) + 1} gave {fault}", remedy))
    return findings, trials


def _ask(module: str, arguments: list[str], timeout: float) -> tuple[list[Any], str | None]:
    """Run one of the doctor's programs. Return the JSON lines that it wrote, and what went wrong."""
    with _scratch() as folder:
        answers = folder / "answers.jsonl"
        answers.touch()
        fault = _run(["-m", f"ernie_pt.jobs.doctor.{module}", answers.name, *arguments], folder, timeout)
        return [json.loads(line) for line in answers.read_text("utf-8").splitlines()], fault


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ernie-pt-doctor-") as name:
        yield Path(name)


def _run(arguments: list[str], folder: Path, timeout: float) -> str | None:
    """Run Python in a child, and say what went wrong, if anything. Nothing that it starts outlives it."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = {name: value for name, value in os.environ.items() if not name.startswith(_CLUSTER_SETTINGS)}
    env |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    if threads := cpu.LIMIT.get():
        env["OMP_NUM_THREADS"] = str(threads)
    # After any path of the user's, so that a checkout which is not installed is found too.
    paths = [
        *filter(None, env.get("PYTHONPATH", "").split(os.pathsep)),
        str(Path(ernie_pt.__file__).parents[1]),
    ]
    env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    with (folder / "output").open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        status = child.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"no end within {timeout:g} s"
    finally:
        _end(child)
    if status < 0:
        return signal.Signals(-status).name
    lines = (folder / "output").read_text("utf-8", "replace").strip().splitlines() or [
        f"exit status {status}"
    ]
    errors = [line for line in lines if "Error" in line] or lines
    return errors[-1].strip()[:300] if status else None


def _end(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is not None:
        return
    family = psutil.Process(child.pid).children(
        recursive=True
    )  # the launcher's workers have their own groups
    child.kill()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    child.wait()
    psutil.wait_procs(family, timeout=5)

"""The peak memory and CPU time of `finetune` on many rows, and of `predict` as its input grows.

The model is a toy, so that the figures are those of the data.

    python benchmarks/finetune/memory.py [--rows 600000] [--lines 30000]
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import tyro

MODEL = Path(__file__).resolve().parents[2] / "tests" / "stored" / "finetune-run-1" / "start"
WORDS = [f"w{number}" for number in range(20)]


def measure(title: str, *arguments: object) -> None:
    """Run one command in the working directory, and print what it took."""
    command = [sys.executable, "-m", "ernie_pt", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    print(
        f"{title:<44}{usage.ru_maxrss / 1024:>8,.0f} MB{usage.ru_utime + usage.ru_stime:>8.1f} CPU s",
        flush=True,
    )


def write_lines(name: str, count: int, header: str = "", ends: tuple[str, ...] = ("",)) -> None:
    draw = random.Random(0)
    with open(name, "w") as file:
        file.write(header)
        file.writelines(" ".join(draw.choices(WORDS, k=12)) + f"{draw.choice(ends)}\n" for _ in range(count))


def main(rows: int = 600_000, lines: int = 30_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("tasks.yaml").write_text("t: {task_type: classification, train: train.tsv}")
        for count in (100, rows):
            write_lines("train.tsv", count, "text\tlabel\n", ("\tyes", "\tno"))
            flags = ["--tasks", "tasks.yaml", "--from_pretrained", MODEL, "--max_steps", 2, "--no_fused_ops"]
            measure(f"finetune, {count:,} rows", "finetune", *flags, "--save_dir", count)
        for count in (lines, 10 * lines):
            write_lines("in.txt", count)
            measure(f"predict, {count:,} lines", "predict", 100, "in.txt", "--no_fused_ops")
        Path("in.txt").write_text("w1 w2 " * 2_500_000)
        measure("predict, a line of 15 million characters", "predict", 100, "in.txt", "--no_fused_ops")


if __name__ == "__main__":
    tyro.cli(main)

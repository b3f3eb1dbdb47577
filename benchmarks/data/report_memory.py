"""The CPU time and peak memory of `ernie-pt report` on logs of several lengths.

python benchmarks/data/report_memory.py 100000 1000000
"""

import json
import os
import sys
import tempfile
from pathlib import Path


def write_log(folder: Path, lines: int) -> None:
    with (folder / "metrics.jsonl").open("w") as file:
        for step in range(1, lines + 1):
            losses = {"loss": 2 + 100 / step, "mlm_loss": 2 + 90 / step, "grad_norm": 1.0, "lr": 1e-3}
            speed = {"tokens": 4096 * step, "tokens_per_s": 2e4, "skipped_steps": 0}
            print(json.dumps({"step": step, "stage": "pretrain", **losses, **speed}), file=file)


def main() -> None:
    for lines in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            write_log(Path(folder), lines)
            command = [sys.executable, "-m", "ernie_pt", "report", folder, "--out", f"{folder}/report.html"]
            _, status, use = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
        if status:
            sys.exit("The report failed.")
        seconds, megabytes = use.ru_utime + use.ru_stime, use.ru_maxrss * 1024 / 1e6
        print(f"{lines:,} lines: {seconds:.1f} CPU s, peak {megabytes:.0f} MB")


if __name__ == "__main__":
    main()

"""The memory of a training step, beyond the weights and the moments. Linux with glibc only.

    python -m benchmarks.step.memory SHARDS [--vocab_size 250000] [--earlier CHECKOUT]

That is the resident peak of a few steps, less what stays once their memory is returned to the system.
"""

import ctypes
import re
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.step.talk import Message


@dataclass
class Options:
    shards: tyro.conf.Positional[str]
    """A folder from ernie-pt build."""
    vocab_size: int = 250_000
    earlier: Path | None = None
    """A checkout of another commit of ernie-pt, to measure instead."""
    precision: str = "fp32"
    steps: int = 5


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def main(options: Options) -> None:
    checkout = options.earlier or Path(__file__).parents[2]
    side = next(checkout.glob("benchmarks/**/*ours.py"))
    sys.path[:0] = [str(checkout), str(side.parent)]
    shape = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
    settings: Message = {"shape": shape | {"vocab_size": options.vocab_size}, "length": 128, "rows": 32}
    settings |= {"shards": options.shards, "precision": options.precision, "dropout": 0.1}
    step = runpy.run_path(str(side))["prepare"](settings | {"threads": 1, "fused_ops": True})
    return_freed_memory = ctypes.CDLL(None).malloc_trim
    return_freed_memory(0)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    for _ in range(options.steps):
        step({})
    return_freed_memory(0)
    peak, resting = resident_bytes("VmHWM"), resident_bytes("VmRSS")
    print(f"mini, 32 rows of 128: {(peak - resting) / 1e9:.2f} GB above the resting {resting / 1e9:.2f} GB")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

"""Whether start-up and memory grow with the corpus: whole `ernie-pt pretrain` commands on three sizes.

    python -m benchmarks.data.long_run DATA [--gigabytes 1] [--shards 1000] [--bytes_per_token 4]

DATA is a built folder. Its blocks are drawn at random into temporary corpora that
hold the tokens of 1 MB of its text, of a tenth of the full size, and of the full size. Each command trains
`tiny` on one thread. The resume starts from a checkpoint whose place is moved far into the data.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from ernie_pt.runs import checkpoints
from ernie_pt.runs.metrics import read_metrics
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.examples.windows import Windows
from propeller_data.shards.manifest import Manifest
from propeller_data.shards.records import read_documents
from propeller_data.shards.shard_set import open_corpus
from propeller_data.shards.writer import ShardWriter, pack_blocks

STEPS = 20
FLAGS = ["--model", "tiny", "--max_seqlen", "128", "--bsz", "64", "--threads", "1", "--log_steps", "1"]


def make_corpus(source: Path, out: Path, tokens: float, shards: int) -> None:
    """Write a corpus whose shards each draw from one set of packed blocks."""
    manifest, random = Manifest.load(source), np.random.default_rng(0)
    documents = [each for entry in manifest.train for each in read_documents(source / entry.name)]
    blocks = [block for block in pack_blocks(documents) if block.counts.tokens]
    ErnieTokenizer.from_pretrained(source).save_pretrained(out)
    entries, total = [], 0
    for number in range(shards):
        with ShardWriter(out / f"train-{number:05}.gz") as writer:
            while total < tokens * (number + 1) / shards:
                writer.add(block := blocks[random.integers(len(blocks))])
                total += block.counts.tokens
        entries.append(writer.entry)
    replace(manifest, train=entries, valid=[]).save(out)


def move_deep(data: Path, run: Path) -> None:
    """Move a checkpoint's place in the data to nine tenths of the way through the tenth pass."""
    windows = Windows(open_corpus(data), (0,))
    rounds = int(9.9 * windows.per_pass) // windows.lanes
    checkpoint = checkpoints.newest_first(run)[0]
    state = checkpoint.state()
    assert state.stream is not None
    for lane in range(windows.lanes):
        state.stream[f"lane 0.{lane}"][0] = lane + rounds * windows.lanes
    checkpoints.save(run, state, checkpoint.weights(), checkpoint.moments(), keep=1)


def measure(data: Path, run: Path, first: int) -> str:
    """Measure the seconds to the line of step `first`, and the peak memory of the trainer and its loader."""
    command = [sys.executable, "-m", "ernie_pt", "pretrain", "--data_dir", str(data), "--save_dir", str(run)]
    command += [*FLAGS, "--max_steps", str(first - 1 + STEPS), "--warmup_steps", "2"]
    began, first_step, peak = time.perf_counter(), "", 0
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                if not first_step and any(record["step"] == first for record in read_metrics(run)):
                    cpu = sum(sum(each.cpu_times()[:2]) for each in family)
                    first_step = f"{time.perf_counter() - began:.1f} s ({cpu:.1f} s of CPU)"
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return f"{first_step}, {peak / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--shards", type=int, default=1000)
    parser.add_argument(
        "--bytes_per_token", type=float, default=4, help="of the text that DATA was built from"
    )
    flags = parser.parse_args()
    full = flags.gigabytes * 1e9
    sizes = [(1e6, 1), (1e6, 1), (full / 10, max(flags.shards // 10, 1)), (full, flags.shards)]
    for number, (size, shards) in enumerate(sizes):
        with tempfile.TemporaryDirectory(prefix="ernie-pt-") as scratch:
            data, run = Path(scratch) / "data", Path(scratch) / "run"
            make_corpus(flags.data, data, size / flags.bytes_per_token, shards)
            start = measure(data, run, 1)
            if number:  # the first only fills the caches
                move_deep(data, run)
                name = (
                    f"{size / 1e6:,.0f} MB, {open_corpus(data).tokens / 1e6:.1f}M tokens, {shards} shard(s)"
                )
                print(f"{name}: first step {start}; resume {measure(data, run, STEPS + 1)}", flush=True)


if __name__ == "__main__":
    main()

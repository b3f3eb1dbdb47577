"""Real tokens a second of a whole training step, beside transformers on the same batches and cores.

    python benchmarks/step.py SHARDS [--models mini base] [--max_seqlen 128]

Our step includes reading and masking; the peer is handed finished batches. The two take turns.
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import tyro

from ernie_pt import ErnieConfig, PretrainOptions
from ernie_pt.jobs.pretrain import plan_run
from ernie_pt.kernels.operators import set_threads
from ernie_pt.kernels.precision import Precision
from ernie_pt.kernels.rows import Rows
from ernie_pt.kernels.selection import use_fused_operators
from ernie_pt.train.ranks import Ranks
from ernie_pt.train.stage import Run
from ernie_pt.train.state import RunState
from ernie_pt.train.update import Updater
from propeller_data.batch import Batch

TOKENS_A_STEP = {"tiny": 4096, "mini": 4096, "small": 2048, "base": 1024, "large": 1024}
WARMUP_STEPS = 2


@dataclass
class Options:
    shards: tyro.conf.Positional[str]
    """A folder from ernie-pt build."""
    models: tuple[str, ...] = ("mini", "base")
    max_seqlen: int = 128
    vocab_size: int = 18_000
    """Rows of the word table; at least the shards' vocabulary."""
    steps: int = 7
    fused_ops: bool = True
    peer_python: Path = Path(".peers/torch/bin/python")
    """A Python with torch and transformers; `make test-interop` builds this one."""


def our_steps(run: Run) -> Iterator[float]:
    stage = run.stages[0]
    updater = Updater(stage, Ranks(), Precision(), seed=0, is_only_stage=True)
    state = RunState(identity={}, batch_options={}, global_batch=run.share.global_batch)
    steps = stage.stream.open(run.share)
    while True:
        began = time.perf_counter()
        updater.update(next(steps).batches, state.step, state)
        yield time.perf_counter() - began


def padded(batch: Batch) -> dict[str, list]:
    is_real = Rows(batch.lengths).is_real
    labels = np.full(len(batch.token_ids), -100)
    labels[batch.target_positions] = batch.target_ids
    columns = {"input_ids": batch.token_ids, "token_type_ids": batch.type_ids, "labels": labels}
    arrays = {name: np.full(is_real.shape, -100 if name == "labels" else 0) for name in columns}
    for name, values in columns.items():
        arrays[name][is_real] = values
    arrays["attention_mask"] = is_real.astype(int)
    arrays["next_sentence_label"] = np.where(batch.pair_labels < 0, -100, batch.pair_labels)
    return {name: array.tolist() for name, array in arrays.items()}


@contextmanager
def peer(python: Path, shape: dict[str, int], threads: int) -> Iterator[Callable[[Batch], float]]:
    script = Path(__file__).with_name("step_peer.py")
    command = [str(python), str(script), json.dumps(shape), str(threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def step(batch: Batch) -> float:
            assert process.stdin and process.stdout
            print(json.dumps(padded(batch)), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield step


def compare(name: str, options: Options, threads: int, scratch: Path) -> str:
    config = ErnieConfig.preset(name, vocab_size=options.vocab_size)
    keys = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
    shape = {key: getattr(config, key) for key in keys} | {"intermediate_size": config.ffn_width}
    (scratch / "config.json").write_text(json.dumps(shape))
    rows = max(1, TOKENS_A_STEP[name] // options.max_seqlen)
    run = plan_run(
        PretrainOptions(
            data_dir=[options.shards],
            save_dir=scratch / "unused",
            model=str(scratch / "config.json"),
            max_seqlen=options.max_seqlen,
            bsz=rows,
            num_workers=0,
        )
    )
    with closing(run.stages[0].stream.open(run.share)) as steps:
        batches = [step.batches[0] for step in islice(steps, WARMUP_STEPS + options.steps)]
    ours, theirs, our_times = [], [], our_steps(run)
    with peer(options.peer_python, shape, threads) as peer_step:
        for batch in batches:
            theirs.append(len(batch.token_ids) / peer_step(batch))
            time.sleep(0.3)  # until the idle side's threads stop spinning
            ours.append(len(batch.token_ids) / next(our_times))
            time.sleep(0.3)
    our_rate, their_rate = (statistics.median(rates[WARMUP_STEPS:]) for rates in (ours, theirs))
    padding = 1 - np.mean([batch.lengths.mean() / batch.lengths.max() for batch in batches])
    speeds = f"{our_rate:,.0f} | {their_rate:,.0f} | {our_rate / their_rate:.2f}"
    return f"| {name} | {rows} | {padding:.0%} | {speeds} |"


def main(options: Options) -> None:
    threads = set_threads()
    fused = use_fused_operators(Precision()) if options.fused_ops else []
    print(f"fp32, length {options.max_seqlen}, {threads} threads, {len(fused)} fused operators\n")
    print("| model | batch | peer's padding | ours | transformers | ratio |\n|---|---|---|---|---|---|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            print(compare(name, options, threads, Path(scratch)), flush=True)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

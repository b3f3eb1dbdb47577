"""Search scores and time of an embedding task, beside sentence-transformers' trainer with the same settings.

    python -m benchmarks.finetune.retrieval DATA [--language zh] [--model M] [--peer_python P] [--seeds 0 1 2]

DATA has the folders WikiQA and QNLI, or CMRC2018 for Chinese, and retrieval/xquad-*. The peer needs
retrieval-requirements.txt. The two tools take turns, and neither sees XQuAD while it trains.
"""

import json
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import tyro
import yaml

from benchmarks.finetune.retrieval_data import search_scores, true_pairs
from benchmarks.finetune.runs import BATCH, MODEL, RATE, Result, ernie_pt, spread, timed
from ernie_pt import ExportOptions, export
from ernie_pt.host.cpu import default_threads
from ernie_pt.hub import locate
from ernie_pt.runs.metrics import read_metrics

_SCORES, _COSTS = ("recall@1", "recall@10", "ndcg@10"), ("cpu_s", "wall_s", "loop_s")


@dataclass
class Options:
    data: tyro.conf.Positional[Path]
    language: Literal["en", "zh"] = "en"
    model: str = MODEL
    """A model folder or a Hugging Face name."""
    peer_python: Path | None = None
    """A Python with sentence-transformers' trainer. Without it, only ours runs."""
    seeds: tuple[int, ...] = (0,)
    epochs: int = 4
    lr: float = RATE
    bsz: int = BATCH
    max_seqlen: int = 256
    threads: int | None = None
    """Of each tool. Default: all cores."""


def our_run(out: Path, train: Path, model: Path, seed: int, options: Options) -> Result:
    tasks = out.with_suffix(".yaml")
    tasks.write_text(yaml.safe_dump({"search": {"task_type": "embedding", "train": str(train)}}))
    flags = {name: getattr(options, name) for name in ("epochs", "lr", "bsz", "max_seqlen", "threads")}
    flags |= {"tasks": tasks, "from_pretrained": model, "save_dir": out, "seed": seed, "save_steps": 0}
    words = [word for name, value in flags.items() if value is not None for word in (f"--{name}", value)]
    _, cost = ernie_pt("finetune", *words, threads=options.threads)
    seconds = tokens = 0.0
    for line in read_metrics(out):
        seconds, tokens = seconds + (line["tokens"] - tokens) / line["tokens_per_s"], line["tokens"]
    return cost | {"loop_s": seconds}


def peer_run(out: Path, train: Path, model: Path, seed: int, options: Options) -> Result:
    if not (model / "config.json").exists():
        export(ExportOptions(model=str(model), format="hf", out=(model := out.with_suffix(".start"))))
    job = {"model": str(model), "train": str(train), "out": str(out), "seed": seed, "rate": options.lr}
    job |= {"epochs": options.epochs, "batch": options.bsz, "length": options.max_seqlen}
    command = [options.peer_python, "-m", "benchmarks.finetune.retrieval_side", json.dumps(job)]
    output, cost = timed(command, options.threads)
    return cost | {"loop_s": float(output.split()[-1])}


def compare(options: Options, scratch: Path) -> None:
    model = Path(options.model) if Path(options.model).exists() else locate(options.model, weights=True)
    train, pairs = scratch / "pairs.jsonl", true_pairs(options.data, options.language)
    train.write_text("".join(json.dumps({"query": query, "positive": text}) + "\n" for query, text in pairs))

    def scores(folder: Path) -> Result:
        return search_scores(options.data, options.language, folder, options.max_seqlen)

    runs = {"ours": our_run} | ({"sentence-transformers": peer_run} if options.peer_python else {})
    results: dict[str, list[Result]] = {"before": [scores(model)]}
    for seed in options.seeds:
        for tool, run in runs.items():
            out = scratch / f"{tool}-{seed}"
            results.setdefault(tool, []).append(run(out, train, model, seed, options) | scores(out))

    costs = {tool: [fmean(each[key] for each in results[tool]) for key in _COSTS] for tool in runs}
    print(f"| | {' | '.join(_SCORES)} | CPU s | wall s | wall s of the steps |\n" + "|---" * 7 + "|")
    for tool, own in results.items():
        seconds = [f"{cost:.0f}" for cost in costs[tool]] if tool in costs else [""] * len(_COSTS)
        print("|", " | ".join([tool, *(spread(own, name) for name in _SCORES), *seconds]), "|")
    if options.peer_python:
        ratios = [f"{ours / theirs:.2f}" for ours, theirs in zip(*costs.values(), strict=True)]
        print("| ratio | | | |", " | ".join(ratios), "|")


if __name__ == "__main__":
    given = tyro.cli(Options, description=__doc__, use_underscores=True)
    given.threads = given.threads or default_threads()  # or the runs inherit the one thread that Paddle sets
    logging.getLogger("ernie_pt").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        compare(given, Path(folder))

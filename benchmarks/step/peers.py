"""Real tokens a second of a whole training step, beside transformers and PaddleNLP, on a CPU or a GPU.

    python -m benchmarks.step.peers SHARDS [--models mini base] [--max_seqlen 128 512]

`modern-mini` and `modern-base` meet transformers' ModernBERT. transformers_side.py says what that peer does.

Each contender has a process of its own, and they take turns on the same batches and cores. Our step includes
reading and masking; the peers are handed finished batches.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np
import tyro

from benchmarks.step.talk import Message
from ernie_pt import ErnieConfig
from ernie_pt.host.cpu import default_threads

TOKENS_A_STEP = {"tiny": 4096, "mini": 4096, "small": 2048, "base": 1024, "large": 1024}
TOKENS_A_STEP |= {"modern-mini": 4096, "modern-base": 2048}
WARMUP_STEPS = 2
Peer = Literal["transformers", "torch.compile", "PaddleNLP"]
SIDES = {"ours": "ours", "earlier": "ours", "PaddleNLP": "paddlenlp_side"}
# ernie-pt makes the same choice for its own process: glibc keeps large tensors' memory between steps.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}


@dataclass
class Options:
    shards: tyro.conf.Positional[str]
    """A folder from ernie-pt build."""
    models: tuple[str, ...] = ("mini", "base")
    max_seqlen: tuple[int, ...] = (128, 512)
    peers: tuple[Peer, ...] = ("transformers", "torch.compile", "PaddleNLP")
    tokens: int | None = None
    """Rows times length in a step. The default suits a few cores; a GPU needs more."""
    vocab_size: int = 30_522
    """Rows of the word table; at least the shards' vocabulary."""
    dropout: float = 0.1
    """The rate of a BERT shape. ModernBERT has none."""
    precisions: tuple[Literal["fp32", "bf16"], ...] = ("fp32", "bf16")
    earlier: Path | None = None
    """A checkout of another commit of ernie-pt, to time as one more peer."""
    steps: int = 7
    threads: int | None = None
    fused_ops: bool = True
    tune_peers_malloc: bool = True
    """Give the peers our glibc setting, which trades memory for speed."""
    peer_python: Path = Path(".peers/torch/bin/python")
    """A Python with torch and transformers; `make test-interop` builds this one and the next."""
    paddlenlp_python: Path = Path(".peers/paddlenlp/bin/python")


class Contender:
    def __init__(self, name: str, precision: str) -> None:
        self.name, self.precision = name, precision
        self.replies: list[Message] = []
        self.obstacle: str | None = None

    def start(self, settings: Message, options: Options, cleanup: ExitStack) -> None:
        side = SIDES.get(self.name, "transformers_side")
        pythons = {"ours": Path(sys.executable), "paddlenlp_side": options.paddlenlp_python}
        python = pythons.get(side, options.peer_python)
        if not python.exists():
            self.obstacle = f"There is no {python}."
            return
        settings = settings | {"precision": self.precision, "compiled": self.name == "torch.compile"}
        # Importing ernie_pt has put its MKL setting here, for all. And fp32 must not mean TF32 for some.
        environment = os.environ | {"NVIDIA_TF32_OVERRIDE": "0"}
        if options.tune_peers_malloc and side != "ours":
            environment |= KEEP_MEMORY
        program = ["-m", f"benchmarks.step.{side}"]
        if self.name == "earlier" and options.earlier:
            environment["PYTHONPATH"] = str(options.earlier)
            program = [str(next(options.earlier.glob("benchmarks/**/*ours.py")))]
        command = [str(python), *program, json.dumps(settings)]
        self._process = cleanup.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
        )

    def listen(self) -> Message:
        if self.obstacle:
            return {}
        assert self._process.stdout
        line = self._process.stdout.readline()
        reply = json.loads(line) if line else {"obstacle": f"It ended with status {self._process.wait()}."}
        self.obstacle = reply.get("obstacle")
        return reply

    def step(self, batch: Message) -> None:
        if not self.obstacle:
            print(json.dumps(batch), file=self._process.stdin, flush=True)
            self.replies.append(self.listen())
            time.sleep(0.3)  # until its threads stop spinning

    def speeds(self, batch_tokens: np.ndarray) -> np.ndarray:
        """Give each turn's real tokens a second. A peer that regroups the batch counts its own."""
        tokens = self.timed("tokens") if "tokens" in self.replies[0] else batch_tokens
        return tokens / self.timed("seconds")

    def timed(self, key: str) -> np.ndarray:
        return np.array([reply[key] for reply in self.replies[WARMUP_STEPS:]])


def settings_for(
    model: str, length: int, tokens: int | None, vocab_size: int, dropout: float = 0.1
) -> Message:
    config = ErnieConfig.preset(model, vocab_size=vocab_size)
    keys = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
    shape = {key: getattr(config, key) for key in keys} | {"intermediate_size": config.ffn_width}
    settings = {"shape": shape, "length": length, "rows": max(1, (tokens or TOKENS_A_STEP[model]) // length)}
    if not config.rope_theta:
        return settings | {"dropout": dropout}
    positions = {"max_position_embeddings": length}
    return settings | {"shape": asdict(config) | positions, "modernbert": shape | positions, "dropout": 0.0}


def race(settings: Message, options: Options) -> list[Contender]:
    """Time the contenders in turns. Ours come first."""
    names = ("ours", *["earlier"] * bool(options.earlier), *options.peers)
    contenders = [Contender(name, precision) for name in names for precision in options.precisions]
    ours, peers = contenders[: len(options.precisions)], contenders[len(options.precisions) :]
    with ExitStack() as cleanup:
        for each in ours:
            each.start(settings, options, cleanup)
        for each in ours:
            each.listen()
        for turn in range(WARMUP_STEPS + options.steps):
            for each in ours:
                each.step({})
            if ours[0].obstacle:
                raise SystemExit(f"ernie-pt did not run. {ours[0].obstacle}")
            if turn == 0:
                for each in peers:
                    # PyTorch would run bf16 without the instructions, very slowly.
                    each.obstacle = ours[-1].obstacle if each.precision == "bf16" else None
                    if not each.obstacle:
                        each.start(settings | {"on_gpu": ours[0].replies[0]["on_gpu"]}, options, cleanup)
                for each in peers:
                    each.listen()
            for each in peers:
                each.step(ours[0].replies[-1]["batch"])
    return contenders


def report(title: str, contenders: list[Contender]) -> None:
    first = contenders[0]
    masks = [np.array(batch["attention_mask"]) for batch in first.timed("batch")]
    tokens, flops = np.array([mask.sum() for mask in masks]), first.timed("flops")
    ours = {each.precision: each for each in contenders if each.name == "ours" and not each.obstacle}
    peaks = {precision: each.timed("matmul_rate").max() for precision, each in ours.items()}
    device = "GPU" if first.replies[0]["on_gpu"] else "CPU"
    padding = 1 - np.mean([mask.mean() for mask in masks])
    peak_list = ", ".join(f"{precision} {peak / 1e9:,.0f}" for precision, peak in peaks.items())
    print(f"\n{title}, {device}; PaddleNLP's padding {padding:.0%}; matmul peak in GFLOP/s: {peak_list}\n")
    print("| | tokens/s | ours over it (range) | share of peak | peak memory, GB |\n|---|---|---|---|---|")
    for each in contenders:
        if each.obstacle or each.precision not in ours:
            print(f"| {each.name} {each.precision} | not run. {each.obstacle or ''} | | | |")
            continue
        speeds = each.speeds(tokens)
        ratios = ours[each.precision].speeds(tokens) / speeds
        cells = (
            f"{median(speeds):,.0f}",
            "" if each.name == "ours" else f"{median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
            f"{median(flops / tokens * speeds) / peaks[each.precision]:.0%}",
            f"{each.timed('memory').max() / 1e9:.2f}",
        )
        print(f"| {each.name} {each.precision} | {' | '.join(cells)} |", flush=True)


def main(options: Options) -> None:
    threads = options.threads or default_threads()
    shared = {"shards": options.shards, "threads": threads, "fused_ops": options.fused_ops}
    for model in options.models:
        for length in options.max_seqlen:
            settings = (
                settings_for(model, length, options.tokens, options.vocab_size, options.dropout) | shared
            )
            report(
                f"{model}, {settings['rows']} rows of {length}, {threads} threads", race(settings, options)
            )


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__, use_underscores=True))

"""Teach a small decoder to add, and count the held-out sums that it gets right."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
import tyro
from gpt import GPT
from numpy.typing import NDArray

from ernie_pt import FitOptions, InputError, fit

DIGITS = 2
QUESTION, ANSWER = 2 * DIGITS, DIGITS + 1
HELD_OUT = 1000


@dataclass
class Options:
    save_dir: Path = Path("runs/addition")
    """The same command resumes from this folder."""
    epochs: int = 15
    """Passes over the 9,000 sums that are not held out."""
    seed: int = 0
    """Seeds the weights and the order of the sums."""
    threads: int | None = None
    """CPU threads. Default: one a core."""


def all_sums() -> NDArray[np.int64]:
    """List every sum in a fixed random order. 47 + 8 = 55 is the row 4 7 0 8 0 5 5."""
    numbers = range(10**DIGITS)
    texts = [f"{a:0{DIGITS}}{b:0{DIGITS}}{a + b:0{ANSWER}}" for a in numbers for b in numbers]
    return np.random.default_rng(0).permutation(np.array([list(map(int, text)) for text in texts], np.int64))


def examples(sums: NDArray[np.int64]) -> list[tuple[np.ndarray, np.ndarray]]:
    labels = sums[:, 1:].copy()
    labels[:, : QUESTION - 1] = -1  # the question cannot be predicted, so only the answer counts
    return list(zip(sums[:, :-1], labels, strict=True))


def count_right(network: GPT, sums: NDArray[np.int64]) -> int:
    answers = network.sample(paddle.to_tensor(sums[:, :QUESTION]), ANSWER).numpy()
    return int((answers == sums[:, QUESTION:]).all(axis=1).sum())


def main(options: Options) -> None:
    test, train = np.split(all_sums(), [HELD_OUT])
    paddle.seed(options.seed + 1)  # Paddle reads 0 as "any seed"
    network = GPT(symbols=10, block_size=QUESTION + ANSWER - 1, layers=2, heads=4, width=64, dropout=0.0)
    settings = FitOptions(
        save_dir=options.save_dir,
        epochs=options.epochs,
        seed=options.seed,
        threads=options.threads,
        global_bsz=128,
        bsz=128,
        lr=2e-3,
        betas=(0.9, 0.95),
        wd=0.1,
        clip_norm=1.0,
        schedule="cosine",
        min_lr_ratio=0.1,
        warmup_tokens=len(train) * ANSWER // 2,
        decay_tokens=len(train) * ANSWER * options.epochs,
    )
    fit(network, examples(train), examples(test), options=settings)
    print(f"held out: {count_right(network, test)} of {len(test)} sums right")


if __name__ == "__main__":
    try:
        main(tyro.cli(Options, description=__doc__, use_underscores=True))
    except InputError as error:
        raise SystemExit(f"error: {error}") from None

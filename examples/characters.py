"""Train a small decoder on the characters of a text, and let it write some more."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
import tyro
from gpt import GPT
from numpy.typing import NDArray

from ernie_pt import FitOptions, InputError, fit
from ernie_pt.errors import require_range
from ernie_pt.text.docstrings import standard_library_prose
from ernie_pt.text.lines import read_lines

BLOCK_SIZE = 32
LEAST_CHARACTERS = 1000


@dataclass
class Options:
    text: Path | None = None
    """A text file. Default: the prose in Python's own library."""
    encoding: str | None = None
    """The file's encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    save_dir: Path = Path("runs/characters")
    """The same command resumes from this folder; once it has finished, it only samples."""
    epochs: int = 2
    """Passes over the text."""
    prompt: str = "\n"
    """The start of the sample."""
    length: int = 400
    """Characters to sample."""
    temperature: float = 0.7
    """Lower is more predictable; 0 always takes the likeliest character."""
    top_k: int = 10
    """Draw only from this many of the likeliest characters."""
    threads: int | None = None
    """CPU threads. Default: one a core."""


@dataclass
class Windows:
    """The text in pieces. Each character's label is the one after it."""

    ids: NDArray[np.int64]

    def __len__(self) -> int:
        return (len(self.ids) - 1) // BLOCK_SIZE

    def __getitem__(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        window = self.ids[row * BLOCK_SIZE :][: BLOCK_SIZE + 1]
        return window[:-1], window[1:]


def read_text(options: Options) -> str:
    lines = read_lines(options.text, options.encoding) if options.text else standard_library_prose()
    text = "".join(f"{line}\n" for _, line in lines)
    if len(text) < LEAST_CHARACTERS:
        raise InputError(f"The text has {len(text)} characters. Give a --text of {LEAST_CHARACTERS} or more.")
    return "".join(each for each in text if each.isprintable() or each in "\n\t\u00a0\u3000")


def main(options: Options) -> None:
    require_range(options, "length", "top_k", low=1)
    require_range(options, "temperature", low=0)
    text, prompt = read_text(options), options.prompt or "\n"
    symbols = sorted(set(text))
    number = {symbol: index for index, symbol in enumerate(symbols)}
    if unknown := sorted(set(prompt) - set(symbols)):
        raise InputError(f"--prompt has characters that the text lacks: {unknown}.")
    train, test = np.split(np.array([number[each] for each in text], np.int64), [int(0.95 * len(text))])

    paddle.seed(1)
    network = GPT(len(symbols), BLOCK_SIZE, layers=2, heads=4, width=96, dropout=0.0)
    settings = FitOptions(
        save_dir=options.save_dir,
        epochs=options.epochs,
        threads=options.threads,
        bsz=32,
        lr=3e-3,
        schedule="cosine",
        clip_norm=1.0,
    )
    fit(network, Windows(train), Windows(test), options=settings)

    paddle.seed(1)
    start = paddle.to_tensor([[number[each] for each in prompt]])
    ids = network.sample(start, options.length, options.temperature, options.top_k)[0].tolist()
    print((prompt + "".join(symbols[index] for index in ids)).strip())


if __name__ == "__main__":
    try:
        main(tyro.cli(Options, description=__doc__, use_underscores=True))
    except InputError as error:
        raise SystemExit(f"error: {error}") from None

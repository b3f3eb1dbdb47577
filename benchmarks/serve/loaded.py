"""The speed of a loaded model from texts to results, beside transformers' pipeline or sentence-transformers.

    python -m benchmarks.serve.loaded TEXTS.tsv --model MODEL --use predict|encode

The contenders take turns on the same texts and threads: single texts, and then many in one call.
"""

import json
import logging
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro

from ernie_pt import ErnieTokenizer, ExportOptions, export, load
from ernie_pt.host.cpu import default_threads
from ernie_pt.jobs.use.engines.onnx_engine import import_runtime
from ernie_pt.model.formats.onnx_folder import GRAPH_FILE, INPUTS
from ernie_pt.text.texts import read_texts

Calls = list[list[str]]
Turn = Callable[[Calls], list[float]]
_SINGLES, _TOGETHER = 20, 128


@dataclass
class Options:
    texts: tyro.conf.Positional[str]
    model: str
    """A Hugging Face name: a classifier for predict, or a sentence-transformers model for encode."""
    use: Literal["predict", "encode"]
    text_key: str = "sentence"
    turns: int = 3
    threads: int | None = None
    peer_python: Path = Path(".peers/torch/bin/python")


def timed(run: Callable[[Any], object], calls: list[Any]) -> list[float]:
    seconds = []
    for given in calls:
        began = time.perf_counter()
        run(given)
        seconds.append(time.perf_counter() - began)
    return seconds


def bare_runtime(folder: Path, threads: int) -> Turn:
    """Time only the session's run, on single texts that are already tokenised."""
    runtime, tokenizer = import_runtime(str(folder)), ErnieTokenizer.from_pretrained(folder)
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = runtime.InferenceSession(folder / GRAPH_FILE, settings)

    def turn(calls: Calls) -> list[float]:
        rows = [tokenizer.encode(texts[0]) for texts in calls[:-1]]
        arrays = [(ids[None], np.ones_like(ids)[None], types[None]) for ids, types in rows]
        return [
            *timed(partial(session.run, None), [dict(zip(INPUTS, each, strict=True)) for each in arrays]),
            np.nan,
        ]

    return turn


@contextmanager
def peer_turn(python: Path, model: str, use: str, threads: int) -> Iterator[Turn]:
    """Start the peer in its own environment, and wait until it has loaded the model."""
    settings = json.dumps({"model": model, "use": use, "threads": threads})
    command = [str(python), "-m", "benchmarks.serve.peer_side", settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        assert peer.stdout
        replies = peer.stdout
        replies.readline()

        def turn(calls: Calls) -> list[float]:
            print(json.dumps({"calls": calls}), file=peer.stdin, flush=True)
            return json.loads(replies.readline())["seconds"]

        yield turn


def take_turns(turns: dict[str, Turn], calls: Calls, rounds: int) -> dict[str, np.ndarray]:
    """Give each contender's seconds, as [rounds, calls]. A short first round warms them up."""
    seconds: dict[str, list[list[float]]] = {name: [] for name in turns}
    for given in [[call[:_SINGLES] for call in calls]] + [calls] * rounds:
        for name, turn in turns.items():
            seconds[name].append(turn(given))
            time.sleep(0.3)  # until its threads stop spinning
    return {name: np.array(own[1:]) for name, own in seconds.items()}


def main(options: Options, scratch: Path) -> None:
    texts = list(islice(read_texts(options.texts, "auto", options.text_key, None), _TOGETHER))
    calls, threads = [*([text] for text in texts[:_SINGLES]), texts], options.threads or default_threads()
    sources = {"Paddle": options.model, "ONNX": str(scratch / "float"), "ONNX in int8": str(scratch / "int8")}
    for folder in ("float", "int8"):
        export(ExportOptions(model=options.model, format="onnx", out=scratch / folder, int8=folder == "int8"))
        print(f"{folder}: {(scratch / folder / GRAPH_FILE).stat().st_size / 1e6:.0f} MB")
    turns: dict[str, Turn] = {
        name: partial(timed, getattr(load(source, threads=threads), options.use))
        for name, source in sources.items()
    }
    turns["the bare runtime, in int8"] = bare_runtime(scratch / "int8", threads)
    with peer_turn(options.peer_python, options.model, options.use, threads) as turns["the peer"]:
        seconds = take_turns(turns, calls, options.turns)
    print(f"| {threads} threads | ms for one text | texts a second, {len(texts)} in a call |\n|---|---|---|")
    for name, own in seconds.items():
        single, together = np.median(own[:, :-1], axis=0).mean(), np.median(own[:, -1])
        print(f"| {name} | {1000 * single:.2f} | {len(texts) / together:,.0f} |".replace("nan", ""))


if __name__ == "__main__":
    given = tyro.cli(Options, description=__doc__, use_underscores=True)
    logging.getLogger("ernie_pt").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary:
        main(given, Path(temporary))

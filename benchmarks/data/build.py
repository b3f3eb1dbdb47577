"""Times `ernie-pt build` beside `tokenizers`' encode_batch alone, and shows how the build scales.

python -m benchmarks.data.build --english FILE... --chinese FILE...
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import tyro
from tokenizers import BertWordPieceTokenizer

from benchmarks.data.make_corpus import make_corpus
from ernie_pt.host.cpu import usable_cores
from ernie_pt.prepare.vocab import VocabOptions, train_vocab


@dataclass(kw_only=True)
class Options:
    english: list[str] = field(default_factory=list)
    """Real text, whose sentences are dealt into a corpus of the wanted size."""
    chinese: list[str] = field(default_factory=list)
    megabytes: float = 100
    """The large corpus; the small one is a tenth of it."""


def time_build(corpus: Path, vocab: Path, out: Path) -> tuple[float, float]:
    """Measure the whole command's seconds, and the peak of its processes' summed resident memory in MB."""
    command = [sys.executable, "-m", "ernie_pt", "build", corpus, "--vocab", vocab, "--out", out]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
        time.sleep(0.05)
    if process.returncode:
        sys.exit("the build failed")
    return time.perf_counter() - start, peak / 1e6


def time_encode_batch(corpus: Path, vocab: Path) -> float:
    """Time encode_batch alone, on all cores, with no reading, splitting or writing."""
    peer = BertWordPieceTokenizer(str(vocab / "vocab.txt"))
    seconds = 0.0
    with corpus.open(encoding="utf-8") as file:
        while texts := [json.loads(line)["text"] for line in itertools.islice(file, 1000)]:
            start = time.perf_counter()
            encodings = peer.encode_batch(texts, add_special_tokens=False)
            seconds += time.perf_counter() - start
            del encodings
    return seconds


def main(options: Options) -> None:
    print(f"{usable_cores()} cores")
    for language, inputs in (("English", options.english), ("Chinese", options.chinese)):
        if not inputs:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            corpus, vocab, out = (Path(scratch, name) for name in ("corpus.jsonl", "vocab", "shards"))
            train_vocab(VocabOptions(inputs=inputs, out=vocab))
            runs = []
            for megabytes in (options.megabytes / 10, options.megabytes):
                make_corpus(inputs, corpus, megabytes)
                runs.append(time_build(corpus, vocab, out))
                print(f"{language}, {megabytes:g} MB: build {runs[-1][0]:.1f} s, peak {runs[-1][1]:.0f} MB")
            (small_seconds, small_peak), (seconds, peak) = runs
            peer = time_encode_batch(corpus, vocab)
        print(f"{language}: encode_batch {peer:.1f} s, so the build takes {seconds / peer:.2f} of its time")
        print(
            f"{language}, text x 10: time x {seconds / small_seconds:.1f}, memory x {peak / small_peak:.2f}"
        )


if __name__ == "__main__":
    main(tyro.cli(Options))

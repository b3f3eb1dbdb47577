"""Builds the same documents from each file format, and compares the shards, the time and the memory.

python -m benchmarks.data.formats FILE... [--megabytes 100]
"""

import csv
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tyro
from tyro.conf import Positional

from benchmarks.data.make_corpus import make_corpus
from benchmarks.data.measure import Cost, measure_build
from ernie_pt.prepare.vocab import VocabOptions, train_vocab
from propeller_data.shards.manifest import Manifest


@dataclass(kw_only=True)
class Options:
    inputs: Positional[list[str]]
    """Real text, whose sentences are dealt into a corpus of the wanted size."""
    megabytes: float = 100
    """The large corpus, as JSON lines and Parquet. A tenth of it is built from every format."""


def convert(corpus: Path, suffix: str) -> Path:
    """Save JSON lines in another format, with its writer's defaults."""
    path = corpus.with_suffix(suffix)
    with corpus.open(encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    table = pa.table({"id": range(len(texts)), "text": texts})
    if suffix == ".parquet":
        pq.write_table(table, path)
    elif suffix == ".arrow":
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)  # as `datasets` does
    elif suffix in (".csv", ".tsv"):
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
            rows.writerows([("id", "text"), *enumerate(texts)])
    return path


def build_each(corpus: Path, suffixes: list[str], vocab: Path) -> dict[str, Cost]:
    costs, checksums, out = {}, set(), corpus.with_name("shards")
    for suffix in suffixes:
        costs[suffix] = measure_build(convert(corpus, suffix), vocab, out)
        print(f"{corpus.stat().st_size / 1e6:.0f} MB as {suffix}: {costs[suffix]}", flush=True)
        manifest = Manifest.load(out)
        checksums.add(tuple(entry.checksum for entry in manifest.train + manifest.valid))
    if len(checksums) > 1:
        sys.exit("the shards differ")
    print("the shards are identical")
    return costs


def main(options: Options) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        corpus, vocab = Path(scratch, "corpus.jsonl"), Path(scratch, "vocab")
        make_corpus(options.inputs, corpus, options.megabytes / 10)
        train_vocab(VocabOptions(inputs=[str(corpus)], out=vocab, size=16_000, sample_characters=2_000_000))
        small = build_each(corpus, [".jsonl", ".parquet", ".arrow", ".csv", ".tsv"], vocab)
        make_corpus(options.inputs, corpus, options.megabytes)
        large = build_each(corpus, [".jsonl", ".parquet"], vocab)
    print(
        f"Parquet takes {large['.parquet'].seconds / large['.jsonl'].seconds:.2f} of the time of JSON lines"
    )
    for suffix, cost in large.items():
        print(f"{suffix}, text x 10: memory x {cost.megabytes / small[suffix].megabytes:.2f}")


if __name__ == "__main__":
    main(tyro.cli(Options))

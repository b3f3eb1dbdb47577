"""Measures the loader on built folders: speed beside a plain Python loader, start-up, memory, row quality.

    python -m benchmarks.data.loader DATA [MORE_DATA ...] [--max_seqlen 128] [--quality]

Each folder is measured in a process of its own, on one core. Give folders of 1 and 10 times the size to
see how memory grows.
"""

import argparse
import dataclasses
import itertools
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.batch import NO_PAIR
from propeller_data.options import ExampleOptions
from propeller_data.protocol import Share
from propeller_data.shards.passage import SENTENCE, Passage
from propeller_data.shards.records import Document, Documents, read_documents
from propeller_data.shards.shard import Shard
from propeller_data.shards.shard_set import ShardSet, open_corpus
from propeller_data.shards.writer import ShardWriter, pack_blocks
from propeller_data.streams.pretraining import PretrainStream
from propeller_data.tokens import TokenSpace

BATCH = 64
TIMED_TOKENS = 12_000_000
PEER_TOKENS = 1_000_000
QUALITY_TOKENS = 4_000_000


def documents_of(corpus: ShardSet) -> Iterator[Document]:
    for shard in corpus.shards:
        yield from read_documents(shard.path)


def plain_rows(corpus: ShardSet, max_seqlen: int, space: TokenSpace) -> Iterator[tuple[list[int], list[int]]]:
    """Make sentence-order pairs and whole-word masks an example at a time, as a plain Python peer."""
    rng = random.Random(0)
    while True:
        for document in documents_of(corpus):
            tokens = zip(document.token_ids.tolist(), document.segs.tolist(), strict=True)
            chunk: list[list[list[int]]] = []
            size = 0
            for length in document.sentence_lengths.tolist():
                groups = itertools.groupby(list(itertools.islice(tokens, length)), lambda token: token[1])
                if chunk and size + length > max_seqlen - 3:
                    yield plain_example(chunk, space, rng)
                    chunk, size = [], 0
                chunk.append([[token_id for token_id, _ in word] for _, word in groups])
                size += length
            yield plain_example(chunk, space, rng)


def plain_example(
    sentences: list[list[list[int]]], space: TokenSpace, rng: random.Random
) -> tuple[list[int], list[int]]:
    cut = rng.randrange(1, max(2, len(sentences)))
    segments = [sentences[:cut], sentences[cut:]]
    rng.shuffle(segments)
    shown, targets = [space.cls_id], [-1]
    for segment in segments:
        for word in itertools.chain.from_iterable(segment):
            chosen = rng.random() < 0.15
            targets += word if chosen else [-1] * len(word)
            draw = rng.random() if chosen else 0.85
            if draw < 0.8:
                shown += [space.mask_id] * len(word)
            else:
                shown += word if draw < 0.9 else [rng.randrange(space.size) for _ in word]
        shown.append(space.sep_id)
        targets.append(-1)
    return shown, targets


def peer_speed(corpus: ShardSet, max_seqlen: int, space: TokenSpace) -> float:
    rows, tokens, start = plain_rows(corpus, max_seqlen, space), 0, time.perf_counter()
    while tokens < PEER_TOKENS:
        columns = zip(*itertools.islice(rows, BATCH), strict=True)
        shown, _ = (np.array(list(itertools.chain.from_iterable(column))) for column in columns)
        tokens += len(shown)
    return tokens / (time.perf_counter() - start)


def measure(source: str, options: ExampleOptions, space: TokenSpace) -> str:
    share = Share(BATCH, BATCH)
    start = time.perf_counter()
    corpus = open_corpus(source)
    tokens = 0
    for step in PretrainStream([corpus], options, space, seed=0).open(share):
        if not tokens:
            first_step = time.perf_counter() - start
        tokens += len(step.batches[0].token_ids)
        if tokens >= TIMED_TOKENS:
            break
    speed = tokens / (time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    start = time.perf_counter()
    next(PretrainStream([open_corpus(source)], options, space, seed=0).open(share, step.state))
    resume = time.perf_counter() - start
    peer = peer_speed(corpus, options.max_seqlen, space)
    return (
        f"{source}: {corpus.tokens / 1e6:.1f}M tokens in {len(corpus.shards)} shard(s)\n"
        f"  {speed / 1e6:.2f}M tokens/s, {speed / peer:.1f} times the plain loader's {peer / 1e6:.2f}M\n"
        f"  first step {first_step:.2f} s, resume {resume:.2f} s, peak memory {peak / 1e6:.0f} MB"
    )


def quality(source: str, options: ExampleOptions, space: TokenSpace) -> str:
    """Trace one epoch's rows to their source, in a copy of the corpus where each token has its own id."""
    documents, end = [], space.size
    for document in documents_of(open_corpus(source)):
        documents.append(dataclasses.replace(document, token_ids=end + np.arange(len(document.token_ids))))
        end += len(document.token_ids)
        if end > QUALITY_TOKENS:
            break
    with tempfile.TemporaryDirectory() as folder:
        with ShardWriter(Path(folder) / "traced.gz") as writer:
            for block in pack_blocks(documents):
                writer.add(block)
        corpus = ShardSet(
            source, [Shard(Path(folder) / "traced.gz", writer.entry)], np.zeros(0, int), None, None
        )
        stream = PretrainStream([corpus], options, dataclasses.replace(space, size=end), seed=1)
        rows = stream.examples_per_pass()
        (batch,) = next(stream.open(Share(rows, rows))).batches

    boundaries = np.append(Passage.of(Documents.join(documents)).boundaries, SENTENCE)
    places = batch.token_ids - space.size
    places[batch.target_positions] = batch.target_ids - space.size
    in_text = places >= 0
    is_target = np.isin(np.arange(len(places)), batch.target_positions)
    continues_unit = in_text & (boundaries[places.clip(0)] == 0)
    split = continues_unit[1:] & ((is_target[1:] != is_target[:-1]) | (places[1:] != places[:-1] + 1))
    segment_starts = places[1:][in_text[1:] & ~in_text[:-1]]
    return (
        f"{source}: {rows:,} rows, {batch.lengths.mean() / options.max_seqlen:.1%} full\n"
        f"  tokens used {len(np.unique(places[in_text])) / corpus.tokens:.2%}, "
        f"targets {is_target.sum() / in_text.sum():.2%}, special targets {(is_target & ~in_text).sum()}, "
        f"split units {split.sum()}\n"
        f"  in order {batch.pair_labels[batch.pair_labels != NO_PAIR].mean():.2%}, "
        f"segments that start in mid-sentence {(boundaries[segment_starts] < SENTENCE).mean():.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="+")
    parser.add_argument("--max_seqlen", type=int, default=128)
    parser.add_argument("--vocab", help="for shards without a manifest")
    parser.add_argument("--quality", action="store_true", help="measure one epoch's rows instead of speed")
    flags = parser.parse_args()
    options = ExampleOptions(max_seqlen=flags.max_seqlen)
    for source in flags.data:
        space = ErnieTokenizer.from_pretrained(flags.vocab or source).token_space
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            print(fresh.submit(quality if flags.quality else measure, source, options, space).result())


if __name__ == "__main__":
    main()

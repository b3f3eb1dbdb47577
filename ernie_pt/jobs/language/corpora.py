"""The corpora of a job that trains on shards: its stream, and its held-out evaluation."""

import logging
import math
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.jobs.language.options import DataOptions
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from ernie_pt.train.evaluation import mean_terms
from ernie_pt.train.objective import Objective
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Evaluation
from propeller_data.examples.suitability import check_ids
from propeller_data.protocol import Share, Step, Stream, StreamState, Traceable
from propeller_data.shards.scan import add_counts
from propeller_data.shards.shard_set import ShardPaths, ShardSet, has_held_out, open_corpus
from propeller_data.streams.held_out import held_out_batches
from propeller_data.streams.pretraining import PretrainStream

logger = logging.getLogger(__name__)


def check_vocabulary(corpus: ShardSet, tokenizer: ErnieTokenizer, source: str) -> None:
    """Refuse shards that were built with another vocabulary than the tokenizer of `source`."""
    if corpus.vocab_fingerprint not in (None, tokenizer.fingerprint):
        raise InputError(
            f"{corpus.name} was built with another vocabulary ({corpus.vocab_fingerprint}) than that of "
            f"{source} ({tokenizer.fingerprint}). Build it again with --vocab {source}."
        )
    check_ids(corpus, tokenizer.token_space)


class Corpora:
    """The shards that a run trains on, and those that it is evaluated on."""

    def __init__(self, sources: list[str], options: DataOptions) -> None:
        self.options = options
        train: Sequence[ShardPaths] = sources if options.data_weights else _joined(sources)
        skip = options.skip_damaged_shards
        self.train = [open_corpus(source, skip_damaged=skip) for source in train]
        held_out = _joined(options.eval_data) or [source for source in train if has_held_out(source)]
        self.held_out = [open_corpus(source, "valid", skip_damaged=skip) for source in held_out]
        for corpus in self.train:
            logger.info(
                "%s: %s documents, %s tokens.", corpus.name, f"{corpus.documents:,}", f"{corpus.tokens:,}"
            )
        if not held_out:
            logger.info("No held-out shards, so no evaluation. --eval_data names some.")

    @property
    def files(self) -> list[Path]:
        return [Path(shard.path) for corpus in (*self.train, *self.held_out) for shard in corpus.shards]

    @property
    def token_counts(self) -> NDArray[np.int64]:
        return reduce(add_counts, (corpus.token_counts for corpus in self.train))

    def stream(self, tokenizer: ErnieTokenizer, seed: int) -> PretrainStream:
        options = self.options
        return PretrainStream(
            self.train,
            options,
            tokenizer.token_space,
            seed=seed,
            weights=options.data_weights,
            num_workers=options.num_workers,
        )

    def evaluation(
        self, objective: Objective, tokenizer: ErnieTokenizer, batch_rows: int
    ) -> Evaluation | None:
        """Make the held-out evaluation.

        With several corpora, `eval_<metric>` is the mean of each one's own.
        """
        if not self.held_out:
            return None
        objective.eval()
        terms = list(objective.terms(0))
        objective.train()
        labels = _labels(self.held_out) if len(self.held_out) > 1 else []

        def measure(ranks: Ranks) -> dict[str, float]:
            results = []
            for corpus in self.held_out:
                batches = held_out_batches(
                    corpus,
                    self.options,
                    tokenizer.token_space,
                    batch_rows=batch_rows,
                    max_examples=self.options.eval_examples or None,
                    rank=ranks.rank,
                    ranks=ranks.count,
                )
                results.append(mean_terms(objective, batches, ranks, prefix=""))
            values = {term: [result[term] for result in results if term in result] for term in terms}
            scores = {f"eval_{term}": sum(each) / len(each) for term, each in values.items() if each}
            for label, result in zip(labels, results, strict=False):
                scores |= {f"eval_{label}_{term}": value for term, value in result.items()}
            return scores

        prefixes = ["eval", *(f"eval_{label}" for label in labels)]
        most = self.options.eval_examples or math.inf
        return Evaluation(
            metrics=[f"{prefix}_{term}" for prefix in prefixes for term in terms],
            measure=measure,
            rows=sum(min(corpus.tokens / self.options.max_seqlen, most) for corpus in self.held_out),
        )


@dataclass(frozen=True)
class PrintingStream:
    """Upstream's `--check`: prints each batch's ids with some chance."""

    stream: Stream
    chance: float

    @property
    def fingerprint(self) -> str:
        return self.stream.fingerprint

    def steps_per_pass(self, global_batch: int) -> float:
        return self.stream.steps_per_pass(global_batch)

    def damaged_shards(self, state: StreamState) -> list[str]:
        return self.stream.damaged_shards(state)

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        random = np.random.default_rng()
        with closing(self.stream.open(share, state)) as steps:
            for step in steps:
                for batch in step.batches:
                    if random.random() < self.chance:
                        logger.info("\n".join(f"{name}: {ids.tolist()}" for name, ids in vars(batch).items()))
                yield step

    def origins(self, global_batch: int, state: StreamState | None) -> list[str]:
        return self.stream.origins(global_batch, state) if isinstance(self.stream, Traceable) else []


def _joined(names: list[str]) -> Sequence[ShardPaths]:
    """Make one corpus of several files, as from a glob that the shell expanded. Its valid-* stay held out."""
    return [names] if names and all(Path(name).is_file() for name in names) else names


def _labels(corpora: list[ShardSet]) -> list[str]:
    """Name each corpus by its folder, with a number where two have the same name."""
    folders = [Path(corpus.shards[0].path).parent.name for corpus in corpora]
    names = [re.sub(r"\W+", "_", folder).strip("_").lower() for folder in folders]
    return [name if names.count(name) == 1 else f"{name}{number}" for number, name in enumerate(names, 1)]

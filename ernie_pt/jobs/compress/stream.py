"""The stream of compression. Each pass has the same batches in a new order, so the teacher sees each once."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.objectives.distill.task import PairedBatch
from ernie_pt.tasks.batch import TaskBatch, make_batch
from ernie_pt.tasks.dataset import make_features
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from propeller_data.streams.numbered_rows import RowNumbers, RowStream, cut


def batch_of(examples: Sequence[Example], maker: FeatureMaker) -> TaskBatch:
    """Tokenise and join the examples."""
    features = list(make_features(examples, maker))
    if not features:
        raise InputError(f"{examples[0].place}: the example has no words.")
    return make_batch(maker.task.name, features)


def in_batches(examples: Sequence[Example], maker: FeatureMaker, size: int) -> Iterator[TaskBatch]:
    """Yield the examples in order."""
    return (batch_of(examples[start : start + size], maker) for start in range(0, len(examples), size))


def paired_stream(
    examples: Sequence[Example], student: FeatureMaker, teacher: FeatureMaker, batch_size: int, seed: int
) -> RowStream:
    """Stream the examples. The two makers are one object if the models' tokens are the same."""
    batches = cut(np.random.default_rng(seed).permutation(len(examples)), batch_size)

    def collate(rows: RowNumbers) -> PairedBatch:
        own = [examples[row] for row in rows]
        batch = batch_of(own, student)
        return PairedBatch(batch, batch if teacher is student else batch_of(own, teacher))

    checksum = 0
    for example in examples:
        checksum = zlib.crc32(
            repr((example.texts, [each.values for each in example.tokenised])).encode(), checksum
        )
    return RowStream(
        plan=lambda random: [batches[index] for index in random.permutation(len(batches))],
        collate=collate,
        seed=seed,
        fingerprint=f"{len(examples)} examples, {checksum:08x}",
    )

"""What a run does for its embedding tasks: it opens their shards, settles their pooling, and mines."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.predictions import head_outputs
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.jobs.language.corpora import check_vocabulary
from ernie_pt.kernels.backend import choose_backend
from ernie_pt.kernels.device import set_threads
from ernie_pt.model.formats.sentence_modules import SentenceModules
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.embedding.mining import with_mined_negatives
from ernie_pt.tasks.embedding.passages import Passages
from ernie_pt.tasks.embedding.search import one_row_each
from ernie_pt.tasks.embedding.settings import shard_folders
from ernie_pt.tasks.embedding.spans import SpanStream
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.task import POOLINGS, TaskEntry
from ernie_pt.tasks.training.stream import SideTask
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.protocol import Share
from propeller_data.shards.shard_set import open_corpus

logger = logging.getLogger(__name__)


def open_spans(entry: TaskEntry, tokenizer: ErnieTokenizer, options: FinetuneOptions) -> SideTask | None:
    """Open the stream of a task that trains on shards."""
    if not (folders := shard_folders(entry)):
        return None
    corpus = open_corpus(list(map(str, folders)))
    check_vocabulary(corpus, tokenizer, options.from_pretrained)
    stream = SpanStream(corpus, FeatureMaker(entry.task, tokenizer, training=True), options.seed)
    logger.info(
        f"{corpus.name}: {stream.pairs_per_pass:,} pairs of spans from {corpus.documents:,} documents."
    )
    return SideTask(stream, stream.pairs_per_pass)


def with_pooling(entries: Sequence[TaskEntry], start: TrainedModel) -> list[TaskEntry]:
    """Give the embedding tasks one pooling: the one that any of them names, or else the model's own."""
    tasks = [entry.task for entry in entries if gives_vectors(entry.task)]
    named = {task.pooling for task in tasks if task.pooling}
    if len(named) > 1:
        raise InputError("The embedding tasks differ in their pooling, and a model has one. Name only that.")
    if not tasks:
        return list(entries)
    own = SentenceModules()
    with suppress(InputError):  # the encoder is of use without modules that we do not reproduce
        own = choose_modules(start, "auto", False, None)
    pooling = next((each for each in (*named, "+".join(own.poolings)) if each in POOLINGS), POOLINGS[0])
    logger.info("Vectors come from %s pooling.", pooling)
    if any(own.prompts.values()):
        logger.warning("%s has prompts, which are not added to the texts, nor kept.", start.name)
    return [
        replace(entry, task=replace(entry.task, pooling=pooling)) if gives_vectors(entry.task) else entry
        for entry in entries
    ]


def refuse_unsuitable(
    entries: Sequence[TaskEntry], start: TrainedModel, options: FinetuneOptions, share: Share
) -> None:
    """Refuse an embedding task that cannot learn with this model and these options."""
    hidden = start.stored.config.hidden_size
    for task in (entry.task for entry in entries if gives_vectors(entry.task)):
        if task.widths and task.widths[-1] > hidden:
            raise InputError(f"{task.name} has the width {task.widths[-1]}, but the model's is {hidden}.")
        if options.freeze_encoder:
            raise InputError(f"{task.name} has no head, so --freeze_encoder leaves it nothing to train.")
        if share.global_batch < 2:
            raise InputError(f"{task.name} compares the examples of a step. Give --global_bsz 2 or more.")


def with_negatives(
    entry: TaskEntry, train: Dataset, network: MultiTaskModel, start: TrainedModel, options: FinetuneOptions
) -> Dataset:
    """Mine the hard negatives that the task asks for, with the weights that the run starts from."""
    if not entry.contrast.mine_negatives:
        return train
    texts: list[str] = []
    if entry.passages:
        passages = Passages.read(entry.passages, entry.task, options.encoding)
        # Passages that the training file does not draw on may be held out.
        texts = list(passages.ids) if all(each.texts[1] in passages.ids for each in train.examples) else []
    others = one_row_each(texts, FeatureMaker(entry.task, start.tokenizer, training=True))

    def encode(features: PackedFeatures) -> np.ndarray:
        return np.concatenate(head_outputs(network, Dataset(entry.task, [], features, False), Ranks()))

    set_threads(options.threads)
    network.eval()
    with choose_backend("fp32", options.fused_ops, [network]).inference():
        mined = with_mined_negatives(train, others, entry.contrast, encode)
    network.train()
    source = entry.passages if texts else "its training rows"
    logger.info(f"{entry.task.name}: mined {mined.added:,} hard negatives from {source}.")
    return mined


def identity_of(entry: TaskEntry) -> dict[str, Any]:
    """List the settings of an embedding task that a resumed run must share."""
    if not gives_vectors(entry.task):
        return {}
    return asdict(entry.contrast) | {"pooling": entry.task.pooling, "widths": entry.task.widths}

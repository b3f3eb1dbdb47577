"""Checks, before training, that a corpus suits the options and the vocabulary."""

import logging
from collections.abc import Sequence

import numpy as np

from propeller_data.errors import InputError
from propeller_data.options import PairTask
from propeller_data.shards.manifest import Counts
from propeller_data.shards.shard_set import ShardSet
from propeller_data.tokens import TokenSpace

logger = logging.getLogger(__name__)
_MOST_TOKENS_IN_A_MEAN_WORD = 8
_FEW_PAIRS = 0.5


def check_ids(corpus: ShardSet, space: TokenSpace) -> None:
    """Refuse a corpus with an id beyond the vocabulary, and name the record that has it."""
    for shard in corpus.shards:
        if shard.entry.counts.largest_id < space.size:
            continue
        for block in range(len(shard.entry.blocks)):
            documents = shard.read_block(block)
            if len(beyond := np.flatnonzero(documents.token_ids >= space.size)):
                record = shard.records_before[block] + np.searchsorted(
                    documents.token_offsets(), beyond[0], "right"
                )
                raise InputError(
                    f"{shard.path}, record {record}: it has the token id {documents.token_ids[beyond[0]]}, "
                    f"but the vocabulary has {space.size} entries. Use the one that the shard was built with."
                )


def check_pairs(corpora: Sequence[ShardSet], task: PairTask) -> None:
    """Refuse data that can make no pair, and warn of a corpus that can make few."""
    if task == "none":
        return
    if not any(usable_documents(corpus.counts, task) for corpus in corpora):
        raise InputError(" ".join(few_pairs_message(corpus, task) for corpus in corpora))
    for corpus in corpora:
        if usable_documents(corpus.counts, task) < _FEW_PAIRS * corpus.documents:
            logger.warning("%s", few_pairs_message(corpus, task))
        elif corpus.documents == 1 and task == "sop":
            logger.warning(
                "%s is one document. If it should be many, put blank lines between them.", corpus.name
            )


def check_units(corpus: ShardSet) -> None:
    """Warn if the shards do not say which tokens belong together."""
    if not has_word_boundaries(corpus.counts):
        logger.warning(
            "%s has no word boundaries (its units are single tokens, or whole sentences as in unspaced "
            "Chinese), so each token counts as a word. Build it with ernie-pt build, or use --masking token.",
            corpus.name,
        )


def has_word_boundaries(counts: Counts) -> bool:
    """Tell whether the units look like words, rather than single tokens or whole sentences."""
    return counts.sentences < counts.units < counts.tokens <= _MOST_TOKENS_IN_A_MEAN_WORD * counts.units


def usable_documents(counts: Counts, task: PairTask) -> int:
    """Count the documents that can make a labelled pair."""
    if task == "given":
        return counts.labelled_documents
    return 0 if task == "nsp" and counts.documents < 2 else counts.pairable_documents


def few_pairs_message(corpus: ShardSet, task: PairTask) -> str:
    """Say how many documents can make a pair, why the others cannot, and what to do."""
    if task == "given":
        need = "a document needs a stored pair label. Build the shards from labelled pairs"
    elif task == "nsp" and corpus.documents < 2:
        need = "negatives must come from a second document. Put blank lines between documents"
    else:
        need = "a document needs two sentences. Put blank lines only between documents, not between sentences"
    return (
        f"{corpus.name}: {usable_documents(corpus.counts, task):,} of {corpus.documents:,} documents are "
        f"usable for --pair_task {task}, since {need}. If the texts are as they should be, such as short "
        "reviews or queries, train with --pair_task none."
    )

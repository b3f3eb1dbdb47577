"""Builds a folder of shards from a corpus."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ernie_pt.errors import InputError, require_range
from ernie_pt.host.cpu import usable_cores
from ernie_pt.prepare.annotate import annotate, encode_annotated
from ernie_pt.prepare.clean.cleaner import Cleaner, CleaningOptions
from ernie_pt.prepare.corpus import Corpus, CorpusOptions, sample_documents
from ernie_pt.prepare.documents import RawDocument
from ernie_pt.prepare.holdout import HeldOutSplitter
from ernie_pt.prepare.out_folder import OutFolder
from ernie_pt.prepare.phrases import mine_phrases
from ernie_pt.prepare.preview import log_example
from ernie_pt.prepare.readers.lexicons import read_lexicon
from ernie_pt.prepare.segment.lexicon import Lexicon
from ernie_pt.prepare.segment.words import ChineseWords
from ernie_pt.tokenizer.bulk import BulkEncoder
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.shards.manifest import Counts, Manifest
from propeller_data.shards.writer import PackedBlock, ShardWriter, pack_blocks
from propeller_data.workers import map_in_order

log = logging.getLogger(__name__)

MAX_SHARDS = 512  # all are open at once
_BYTES_PER_SHARD = 256 << 20
_BATCH_CHARACTERS = 400_000
_DOCUMENT_OVERHEAD = 100  # in characters' worth of memory
_MINING_CHARACTERS = 20_000_000
_HIGH_UNKNOWN_RATE = 0.05


@dataclass(kw_only=True)
class BuildOptions(CleaningOptions, CorpusOptions):
    vocab: str
    """A folder with a vocabulary, a vocab.txt, a SentencePiece model or a Hugging Face name."""
    out: Path
    """The folder for the shards. An earlier build there is replaced once this one is complete."""
    num_shards: int | None = None
    """How many training shards to write. The default is one for each 256 MB of input."""
    valid_ratio: float = 0.01
    """The share of documents to hold out; 0 holds out none."""
    chinese_words: ChineseWords = "auto"
    """Cut Chinese into words with jieba, or at the spaces that it has. auto looks at each document."""
    lexicon: list[Path] = field(default_factory=list)
    """Files of phrases and entities that are each masked whole: lists, tables or jieba dictionaries."""
    mine_phrases: int = 0
    """Find up to this many phrases in the corpus itself, and mask each whole."""
    num_workers: int | None = None
    """Processes to use; the default is one a core. The shards are the same for any number."""

    def __post_init__(self) -> None:
        CleaningOptions.__post_init__(self)
        require_range(self, "num_shards", low=1, high=MAX_SHARDS)
        require_range(self, "valid_ratio", low=0, high=0.9)
        require_range(self, "mine_phrases", "num_workers", low=0)


def build_shards(options: BuildOptions) -> Manifest:
    """Write the shards, the tokenizer's files and the manifest, which is also returned."""
    corpus = Corpus(options, Path(options.out))
    out = OutFolder(options.out, [*corpus.files, *options.lexicon, options.vocab])
    tokenizer = ErnieTokenizer.from_pretrained(options.vocab)
    entries = [entry for path in options.lexicon for entry in read_lexicon(path, options.encoding)]
    if options.lexicon and not entries:
        raise InputError(f"--lexicon {options.lexicon[0]} has no entries. Give one phrase or entity a line.")
    shards = options.num_shards or min(MAX_SHARDS, max(1, math.ceil(corpus.size / _BYTES_PER_SHARD)))
    processes = usable_cores() if options.num_workers is None else max(1, options.num_workers)
    cleaner, splitter = Cleaner(options), HeldOutSplitter(options.valid_ratio)
    with out.building(tokenizer) as scratch:
        phrases, documents = _mine(corpus, options) if options.mine_phrases else ([], corpus)
        documents = _showing_first(cleaner(documents, scratch if corpus.is_stream else None), tokenizer)
        packer = _Packer(tokenizer, entries + phrases, options.chinese_words)
        with closing(map_in_order(packer, _batches(splitter.split(documents), shards), processes)) as results:
            manifest, matched = _write_shards(results, scratch, shards, tokenizer)
        if not manifest.train:
            cause = "all were held out. Lower --valid_ratio" if manifest.valid else "none has any tokens"
            raise InputError(f"there are no documents to train on: {cause}.")
        manifest.build = {
            "formats": dict(corpus.formats),
            "valid_ratio": options.valid_ratio,
            "chinese_words": options.chinese_words,
            "lexicon_entries": len(entries),
            "lexicon_matched": sum(number < len(entries) for number in matched),
            "mined_phrases": len(phrases),
            **cleaner.counts(),
            "bad_lines_skipped": corpus.bad_lines,
            "unknown_rate": float(manifest.token_counts[tokenizer.unk_id] / manifest.token_counts.sum()),
        }
        if phrases:
            out.stage_phrases(phrases, scratch)
        manifest.save(scratch)
    cleaner.report()
    _warn(manifest, options)
    return manifest


def _showing_first(documents: Iterator[RawDocument], tokenizer: ErnieTokenizer) -> Iterator[RawDocument]:
    for document in itertools.islice(documents, 1):
        with tqdm.external_write_mode():
            log_example(document, tokenizer)
        yield document
    yield from documents


def _mine(corpus: Corpus, options: BuildOptions) -> tuple[list[str], Iterable[RawDocument]]:
    """Mine phrases, and give the corpus back from its start. Of a stream, only the head is sampled."""
    documents: Iterable[RawDocument] = corpus
    pool: Iterable[RawDocument] = corpus
    if corpus.is_stream:
        rest, head, size = iter(corpus), [], 0
        while size < _MINING_CHARACTERS and (document := next(rest, None)):
            head.append(document)
            size += len(document.text)
        pool, documents = head, itertools.chain(head, rest)
    sample = (("train", document) for document in sample_documents(pool, _MINING_CHARACTERS, seed=0))
    batches = (batch.documents for batch in _batches(sample, 1))
    phrases = mine_phrases(batches, options.mine_phrases, options.chinese_words)
    log.info(
        f"Mined {len(phrases):,} phrases, such as {phrases[:5]}." if phrases else "Found no phrases to mine."
    )
    return phrases, documents


@dataclass
class _Batch:
    split: str
    min_blocks: int = 1
    documents: list[RawDocument] = field(default_factory=list)
    size: int = 0


def _batches(documents: Iterable[tuple[str, RawDocument]], shards: int) -> Iterator[_Batch]:
    """Group documents into units of work. These depend on the corpus alone, so the blocks do too."""
    # The first has a block for every shard, or a small corpus would fill only one.
    filling = {"train": _Batch("train", min_blocks=shards), "valid": _Batch("valid")}
    for split, document in documents:
        for part in document.parts():
            batch = filling[split]
            batch.documents.append(part)
            batch.size += len(part.text) + _DOCUMENT_OVERHEAD
            if batch.size >= _BATCH_CHARACTERS:
                yield batch
                filling[split] = _Batch(split, max(1, batch.min_blocks - len(batch.documents)))
    yield from (batch for batch in filling.values() if batch.documents)


class _Packed(NamedTuple):
    split: str
    blocks: list[PackedBlock]
    token_counts: NDArray[np.int64]
    matched: set[int]
    """The indices of the lexicon's entries that the batch has."""


@dataclass
class _Packer:
    """A worker's job: it turns a batch into blocks of a shard."""

    tokenizer: ErnieTokenizer
    entries: list[str]
    chinese_words: ChineseWords

    @cached_property
    def _tools(self) -> tuple[BulkEncoder, Lexicon | None]:
        return BulkEncoder(self.tokenizer), Lexicon(self.entries) if self.entries else None

    def __call__(self, batch: _Batch) -> _Packed:
        encoder, lexicon = self._tools
        annotated = annotate(batch.documents, self.chinese_words, lexicon)
        documents = encode_annotated(annotated, [each.pair_label for each in batch.documents], encoder)
        cuts = [len(documents) * part // batch.min_blocks for part in range(batch.min_blocks + 1)]
        blocks = [
            block for start, end in itertools.pairwise(cuts) for block in pack_blocks(documents[start:end])
        ]
        ids = np.concatenate([np.zeros(0, np.int32), *(document.token_ids for document in documents)])
        matched: set[int] = set()
        if lexicon:
            matched, lexicon.matched = lexicon.matched, matched
        return _Packed(batch.split, blocks, np.bincount(ids, minlength=len(self.tokenizer)), matched)


def _write_shards(
    results: Iterable[_Packed], folder: Path, shards: int, tokenizer: ErnieTokenizer
) -> tuple[Manifest, set[int]]:
    """Deal the blocks out to the shards in turn. Return a manifest, and the entries that matched."""
    matched: set[int] = set()
    token_counts = np.zeros(len(tokenizer), np.int64)
    turns = {"train": itertools.cycle(range(shards)), "valid": itertools.cycle([0])}
    writers: dict[str, list[ShardWriter]] = {"train": [], "valid": []}
    with ExitStack() as stack:
        for split, blocks, counts, found in results:
            matched |= found
            if split == "train":
                token_counts += counts
            for block, turn in zip(blocks, turns[split], strict=False):
                if turn == len(writers[split]):
                    writers[split].append(stack.enter_context(ShardWriter(folder / f"{split}-{turn:05}.gz")))
                writers[split][turn].add(block)
    manifest = Manifest(
        train=[writer.entry for writer in writers["train"]],
        valid=[writer.entry for writer in writers["valid"]],
        token_counts=token_counts,
        vocab_fingerprint=tokenizer.fingerprint,
        vocab_size=len(tokenizer),
        rules=tokenizer.rules,
    )
    return manifest, matched


def _warn(manifest: Manifest, options: BuildOptions) -> None:
    train = Counts.total(entry.counts for entry in manifest.train)
    if options.valid_ratio and not manifest.valid:
        log.warning(
            f"nothing is held out, as the number of documents is only {train.documents:,}. "
            "Raise --valid_ratio, or see --document_break."
        )
    if len(manifest.train) < (options.num_shards or 0):
        log.warning(f"there are documents for only {len(manifest.train)} of the {options.num_shards} shards.")
    if (rate := manifest.build["unknown_rate"]) > _HIGH_UNKNOWN_RATE:
        log.warning(f"{rate:.0%} of tokens are unknown. Check that --vocab and --encoding suit this text.")
    if options.lexicon and not manifest.build["lexicon_matched"]:
        log.warning("no entry of --lexicon occurs in the text. Check that the entries above were read right.")
    if not train.pairable_documents:
        log.warning("no document has two sentences, so pretraining will need --pair_task none.")

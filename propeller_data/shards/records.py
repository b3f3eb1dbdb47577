"""Upstream's shard format: a gzip stream of length-prefixed `SequenceExample`s, one for each document."""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from zlib_ng import gzip_ng, zlib_ng

from propeller_data.batch import NO_PAIR
from propeller_data.errors import InputError
from propeller_data.ragged import offsets_of
from propeller_data.shards.schema import SequenceExample
from propeller_data.shards.wire import FIELD_1, FIELD_2, FIELD_3, decode_features, encode_features, field

MAX_RECORD_BYTES = 32 << 20
"""Some ten million tokens in one document."""
MAX_TOKEN_ID = (1 << 24) - 1
GZIP_MAGIC = b"\x1f\x8b"
FRAME = struct.Struct("<i")
InflateError = cast(type[Exception], zlib_ng.error)  # its stub declares an instance

_RUN_BYTES = 48_000  # about 16,000 tokens
_LABEL_KEY = b"pair_label"
_LABEL_FEATURES = [field(FIELD_3, field(FIELD_1, bytes([label]))) for label in (0, 1)]
_TXT_KEY, _SEGS_KEY = field(FIELD_1, b"txt"), field(FIELD_1, b"segs")


@dataclass(frozen=True)
class Document:
    """The contents of one record."""

    token_ids: NDArray[np.integer]
    """[tokens]: without special tokens."""
    segs: NDArray[np.integer]
    """[tokens]: a run of equal labels within a sentence is one masking unit."""
    sentence_lengths: NDArray[np.integer]
    """[sentences]: the number of tokens in each."""
    pair_label: int | None = None
    """A given label, 0 or 1, for a document of two sentences."""


@dataclass(frozen=True)
class Documents:
    """Many documents laid end to end."""

    token_ids: NDArray[np.integer]
    segs: NDArray[np.integer]
    sentence_lengths: NDArray[np.integer]
    sentence_counts: NDArray[np.integer]
    """[documents]: the number of sentences in each."""
    pair_labels: NDArray[np.integer]
    """[documents]: `NO_PAIR` where none is given."""

    @classmethod
    def join(cls, documents: Sequence[Document]) -> "Documents":
        """Check documents, and lay them end to end."""
        for document in documents:
            label, sentences = document.pair_label, document.sentence_lengths
            if label is not None and (label not in (0, 1) or len(sentences) != 2):
                raise InputError(
                    f"a document of {len(sentences)} sentences has the pair label {label!r}, "
                    "but a label must be 0 or 1 and needs exactly two sentences."
                )
        joined = cls(
            _concatenate([document.token_ids for document in documents]),
            _concatenate([document.segs for document in documents]),
            _concatenate([document.sentence_lengths for document in documents]),
            np.array([len(document.sentence_lengths) for document in documents]),
            np.array([NO_PAIR if each.pair_label is None else each.pair_label for each in documents], int),
        )
        lengths = np.diff(joined.token_offsets()).tolist()
        if any(not len(d.token_ids) == len(d.segs) == n for d, n in zip(documents, lengths, strict=True)):
            raise InputError("a document's token_ids, segs and sentence_lengths must count the same tokens.")
        if not _ids_in_range(joined.token_ids):
            raise InputError(f"token ids must be from 0 to {MAX_TOKEN_ID}.")
        return joined

    def token_offsets(self) -> NDArray[np.int64]:
        """Give the start of each document, and then the number of tokens."""
        return offsets_of(self.sentence_lengths)[offsets_of(self.sentence_counts)]

    def __iter__(self) -> Iterator[Document]:
        tokens = itertools.pairwise(self.token_offsets())
        sentences = itertools.pairwise(offsets_of(self.sentence_counts))
        for (start, end), (first, last), label in zip(tokens, sentences, self.pair_labels, strict=True):
            yield Document(
                self.token_ids[start:end],
                self.segs[start:end],
                self.sentence_lengths[first:last],
                None if label == NO_PAIR else int(label),
            )


def encode_document(document: Document) -> bytes:
    """Encode one document, as `encode_documents` does."""
    return encode_documents(Documents.join([document]))[0]


def encode_documents(documents: Documents) -> list[bytes]:
    """Encode each document as a record with its length in front. Equal documents give equal bytes."""
    bounds = offsets_of(documents.sentence_counts)
    columns = []
    for key, values in ((_TXT_KEY, documents.token_ids), (_SEGS_KEY, documents.segs)):
        body, offsets = encode_features(values, documents.sentence_lengths)
        spans = itertools.pairwise(offsets[bounds].tolist())
        columns.append([field(FIELD_1, key + field(FIELD_2, body[start:end])) for start, end in spans])
    records = []
    for txt, segs, label in zip(*columns, documents.pair_labels.tolist(), strict=True):
        record = field(FIELD_2, txt + segs)
        if label != NO_PAIR:
            entry = field(FIELD_1, _LABEL_KEY) + field(FIELD_2, _LABEL_FEATURES[label])
            record = field(FIELD_1, field(FIELD_1, entry)) + record
        if len(record) > MAX_RECORD_BYTES:
            raise InputError(
                f"a document takes {len(record):,} bytes in a shard, and the limit is {MAX_RECORD_BYTES:,}. "
                "Split it into shorter documents."
            )
        records.append(FRAME.pack(len(record)) + record)
    return records


def read_documents(path: Path | str) -> Iterator[Document]:
    """Yield the documents of one shard, ours or upstream's, in order."""
    for _, documents in read_runs(Path(path)):
        yield from documents


def read_runs(
    path: Path, show_progress: Callable[[int], None] = lambda _: None
) -> Iterator[tuple[list[bytes], Documents]]:
    """Yield a whole shard as runs of records of about a block's size, each with its decoded form."""
    with path.open("rb") as file:
        magic = file.read(len(GZIP_MAGIC))
        if magic != GZIP_MAGIC:
            cause = "is not gzip, so it is not a shard" if magic else "is empty"
            raise InputError(f"{path}: the file {cause}. ernie-pt build makes shards from text.")
        file.seek(0)
        run: list[bytes] = []
        size = done = 0
        try:
            with gzip_ng.open(file) as stream:
                for record in read_records(stream, path):
                    run.append(record)
                    size += FRAME.size + len(record)
                    if size >= _RUN_BYTES:
                        yield run, decode_records(run, path, done)
                        run, size, done = [], 0, done + len(run)
                        show_progress(file.tell())
        except (EOFError, gzip_ng.BadGzipFile, InflateError) as error:
            cause = "cut short" if isinstance(error, EOFError) else f"damaged ({error})"
            raise InputError(f"{path}: the shard is {cause}. Copy or build it again.") from None
        if run:
            yield run, decode_records(run, path, done)


def read_records(stream: IO[bytes], path: Path, records_before: int = 0) -> Iterator[bytes]:
    """Yield the records of an uncompressed stream, without their length prefixes."""
    for number in itertools.count(records_before + 1):
        frame = stream.read(FRAME.size)
        if not frame:
            return
        (size,) = FRAME.unpack(frame.ljust(FRAME.size, b"\0"))
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise InputError(
                f"{path}, record {number}: its length is given as {size:,} bytes, and the limit is "
                f"{MAX_RECORD_BYTES:,}. The file is damaged, is not a shard, or has no breaks between its "
                "documents. ernie-pt build makes shards from text."
            )
        record = stream.read(size)
        if len(frame) < FRAME.size or len(record) < size:
            raise InputError(f"{path}, record {number}: the shard is cut short. Copy or build it again.")
        yield record


def decode_records(records: Sequence[bytes], path: Path, records_before: int) -> Documents:
    """Decode records together. If that fails, name the first one that is at fault."""
    try:
        return _decode(records)
    except (DecodeError, ValueError):
        for number, record in enumerate(records, records_before + 1):
            try:
                _decode([record])
            except (DecodeError, ValueError) as error:
                cause = "it is not a SequenceExample" if isinstance(error, DecodeError) else error
                raise InputError(f"{path}, record {number}: {cause}. Build the shard again.") from None
        raise


def _decode(records: Sequence[bytes]) -> Documents:
    txt: list[bytes] = []
    segs: list[bytes] = []
    ends, labels = [0], []
    for record in records:
        example = SequenceExample.FromString(record)
        lists = {entry.key: entry.value.features for entry in example.feature_lists.entries}
        if b"txt" not in lists or b"segs" not in lists:
            raise ValueError("it lacks txt or segs")
        txt += lists[b"txt"][:]
        segs += lists[b"segs"][:]
        if len(txt) != len(segs):
            raise ValueError("txt and segs have different numbers of sentences")
        label = NO_PAIR
        for entry in example.context.entries:
            if entry.key == _LABEL_KEY:
                if entry.value not in _LABEL_FEATURES or len(txt) - ends[-1] != 2:
                    raise ValueError("a pair label must be 0 or 1 and needs exactly two sentences")
                label = _LABEL_FEATURES.index(entry.value)
        labels.append(label)
        ends.append(len(txt))
    token_ids, lengths = decode_features(txt)
    unit_labels, label_counts = decode_features(segs)
    if not np.array_equal(lengths, label_counts):
        raise ValueError("a sentence has different lengths in txt and segs")
    if not _ids_in_range(token_ids):
        raise ValueError(f"a token id is not from 0 to {MAX_TOKEN_ID}")
    return Documents(token_ids, unit_labels, lengths, np.diff(ends), np.array(labels, np.int8))


def _concatenate(arrays: list[NDArray[np.integer]]) -> NDArray[np.int32]:
    return np.concatenate(arrays, dtype=np.int32, casting="unsafe")


def _ids_in_range(token_ids: NDArray[np.integer]) -> bool:
    return bool(token_ids.min(initial=0) >= 0 and token_ids.max(initial=0) <= MAX_TOKEN_ID)

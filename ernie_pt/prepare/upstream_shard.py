"""Upstream's builder: one file that is already cut into sentences and words, to one shard."""

import gzip
import itertools
import logging
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from tyro.conf import Positional, arg

from ernie_pt.errors import InputError
from ernie_pt.text.lines import display_name, read_lines
from ernie_pt.tokenizer.algorithms.ernie import ERNIE_ATOM, ErnieWordPiece
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.shards.manifest import Counts
from propeller_data.shards.records import Document
from propeller_data.shards.writer import BLOCK_TOKENS, ShardWriter, pack_blocks

log = logging.getLogger(__name__)

_WORD = re.compile(r"\S+")
_ASCII_SPACE = " \t\n\r\v\f"
_MAX_DOCUMENT_TOKENS = 4_000_000  # fits in a record at any id and offset that real text has


@dataclass(kw_only=True)
class UpstreamShardOptions:
    src: Positional[str]
    """A sentence a line, with spaces between words and a blank line between documents."""
    tgt: Positional[Path]
    """The shard to write."""
    vocab: str
    """A vocab.txt, or a folder that has one. Upstream's rules apply, whatever the folder says."""
    verbose: Annotated[bool, arg(aliases=["-v"])] = False
    """Log every 10,000th line number."""
    check: Annotated[bool, arg(aliases=["-c"])] = False
    """Show the tokens and labels of one line in 200 on standard error."""
    encoding: str | None = None
    """The file's encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""


def make_pretrain_data(options: UpstreamShardOptions) -> Counts:
    """Write the records that upstream's make_pretrain_data.py writes."""
    target = Path(options.tgt)
    _refuse_to_replace(target, options)
    tokenizer = ErnieTokenizer.from_pretrained(options.vocab)
    if tokenizer.rules not in ("bert", "ernie"):
        raise InputError(
            f"{options.vocab} is not a WordPiece vocabulary, but a SentencePiece or BPE one. "
            "Use ernie-pt build with it."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with ShardWriter(target) as writer:
        written = False
        for group in _groups(_documents(options, tokenizer)):
            written = written or any(len(document.token_ids) for document in group)
            for block in pack_blocks(group):
                writer.add(block)
        if not written:
            raise InputError(f"there is no text in {display_name(options.src)}.")
    return writer.entry.counts


def _refuse_to_replace(target: Path, options: UpstreamShardOptions) -> None:
    """Refuse a target that exists and cannot be an earlier shard, such as the second match of a glob."""
    if target.is_dir() or target.resolve() in (Path(options.src).resolve(), Path(options.vocab).resolve()):
        raise InputError(f"{target} is a folder or an input. Name a new file for the shard.")
    if not target.is_file():
        return
    head = b"not gzip"
    with suppress(gzip.BadGzipFile, zlib.error), gzip.open(target) as file:
        try:
            head = file.read(4)
        except EOFError:  # a shard that was cut short
            return
    # A shard starts with its first record's size, whose high byte is one that text never has.
    if head and head[3:] not in (b"\0", b"\1", b"\2", b"\3"):
        raise InputError(f"{target} is not a shard, and would be replaced. Name a new file for the shard.")


def _groups(documents: Iterator[Document]) -> Iterator[list[Document]]:
    """Gather documents into lists of several blocks' worth of tokens."""
    group, size = [], 0
    for document in documents:
        group.append(document)
        size += len(document.token_ids) + 1
        if size >= 16 * BLOCK_TOKENS:
            yield group
            group, size = [], 0
    yield group


def _documents(options: UpstreamShardOptions, tokenizer: ErnieTokenizer) -> Iterator[Document]:
    algorithm = ErnieWordPiece(replace(tokenizer.spec, rules="ernie"), tokenizer.vocab)
    lines = ((number, line.strip(_ASCII_SPACE)) for number, line in read_lines(options.src, options.encoding))
    for has_text, sentences in itertools.groupby(lines, lambda entry: bool(entry[1])):
        if not has_text:
            continue
        ids: list[int] = []
        segs: list[int] = []
        lengths = []
        for number, line in sentences:
            before = len(ids)
            for token, label in _tokens(line, algorithm):
                ids.append(token)
                segs.append(label)
                if len(ids) > _MAX_DOCUMENT_TOKENS:
                    raise InputError(
                        f"{display_name(options.src)}, line {number}: the document has over "
                        f"{_MAX_DOCUMENT_TOKENS:,} tokens. Put blank lines between documents."
                    )
            lengths.append(len(ids) - before)
            if options.verbose and number % 10_000 == 0:
                log.info(f"line {number:,}")
            if options.check and number % 200 == 1:
                print(number, tokenizer.convert_ids_to_tokens(ids[before:]), segs[before:], file=sys.stderr)
        yield Document(np.array(ids, np.int32), np.array(segs, np.int32), np.array(lengths))


def _tokens(line: str, algorithm: ErnieWordPiece) -> Iterator[tuple[int, int]]:
    """Yield each token with its word's offset, or -1 if lower-casing pushed it past the word's end."""
    for word in _WORD.finditer(line):
        start, end = word.span()
        for atom in ERNIE_ATOM.finditer(word[0].lower()):
            for token, offset, _ in algorithm.cut_atom(atom[0]):
                yield token, start if start + atom.start() + offset < end else -1

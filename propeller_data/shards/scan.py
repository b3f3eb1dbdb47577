"""Scans shards that have no manifest, such as upstream's, once, and caches what a manifest would say."""

import atexit
import functools
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from tqdm import tqdm
from zlib_ng import zlib_ng

from propeller_data.atomic import atomic_path
from propeller_data.errors import InputError
from propeller_data.ragged import offsets_of
from propeller_data.shards.manifest import BLOCK, Counts, ShardEntry
from propeller_data.shards.passage import Passage
from propeller_data.shards.records import FRAME, InflateError, read_runs
from propeller_data.shards.seek_points import write_seek_points
from propeller_data.shards.shard import Shard, file_checksum

logger = logging.getLogger(__name__)
Scanned = tuple[Shard, NDArray[np.int64]]
"""A shard, and how often each id occurs in it."""
_CACHE_FOLDER = "shards-1"  # a new layout gets a new folder


def scan_shards(paths: Sequence[Path], faults: dict[Path, InputError] | None = None) -> Iterator[Scanned]:
    """Yield each shard, in no set order. Processes that do this at once share the work.

    A damaged shard raises, or is entered in `faults` if that is given.
    """
    cache = cache_folder() / _CACHE_FOLDER
    pending = []
    for path in paths:
        if scanned := _load(path, cache):
            yield scanned
        else:
            pending.append(path)
    if not pending:
        return
    size = sum(path.stat().st_size for path in pending)
    logger.info(
        "scanning %d shard(s) without a manifest, %.1f MB; this is done once", len(pending), size / 1e6
    )
    with tqdm(total=size, unit="B", unit_scale=True, desc="scan", leave=False, disable=None) as bar:
        turns = deque((path, False) for path in pending)
        while turns:
            path, wait = turns.popleft()
            try:
                yield _load_or_scan(path, cache, bar, wait)
            except Timeout:  # another process is scanning it
                turns.append((path, True))
            except InputError as fault:
                if faults is None:
                    raise
                faults[path] = fault


def add_counts(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """Add two tables of counts by id, which may differ in length."""
    shorter, longer = sorted((first, second), key=len)
    total = longer.copy()
    total[: len(shorter)] += shorter
    return total


def _load_or_scan(path: Path, cache: Path, bar: tqdm, wait: bool) -> Scanned:
    """Load or scan a shard under its lock. Unless `wait`, a held lock raises `Timeout`."""
    before = bar.n

    def show(done: int) -> None:
        bar.update(before + done - bar.n)

    path.open("rb").close()  # an unreadable shard is not the cache's fault
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(_stem(path, cache).with_suffix(".lock"), blocking=wait):
            scanned = _load(path, cache) or _scan(path, cache, show)
    except Timeout:
        raise
    except (OSError, NotImplementedError):  # the latter where the file system has no locks
        spare = _spare_cache(cache)
        scanned = _load(path, spare) or _scan(path, spare, show)
    show(scanned[0].entry.size)
    return scanned


def cache_folder() -> Path:
    """Give the folder that ERNIE_PT_CACHE names, or else the default one."""
    return Path(os.environ.get("ERNIE_PT_CACHE") or "~/.cache/ernie-pt").expanduser().absolute()


@functools.cache
def _spare_cache(cache: Path) -> Path:
    """Make a temporary folder to stand in for a cache that cannot be written."""
    logger.warning("cannot write to %s, so each run will scan again. Set ERNIE_PT_CACHE to avoid it.", cache)
    folder = tempfile.mkdtemp(prefix="ernie-pt-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _stem(path: Path, cache: Path) -> Path:
    """Name a shard's cache files after its path, size and time, so that a changed shard is scanned again."""
    status = path.stat()
    identity = ascii((str(path.resolve()), status.st_size, status.st_mtime_ns))
    return cache / hashlib.sha256(identity.encode()).hexdigest()[:32]


def _load(path: Path, cache: Path) -> Scanned | None:
    """Read a shard's scan from the cache, or return None if it is missing or damaged."""
    stem = _stem(path, cache)
    try:
        text, _, counts = zlib_ng.decompress(stem.with_suffix(".scan").read_bytes()).partition(b"\n")
        shard = Shard(path, ShardEntry.from_json(json.loads(text)), stem.with_suffix(".seek"))
        stem.with_suffix(".seek").stat()
    except (OSError, KeyError, TypeError, ValueError, InflateError):
        return None
    return shard, np.frombuffer(counts, "<i8")


def _scan(path: Path, cache: Path, show: Callable[[int], None]) -> Scanned:
    """Read a whole shard, and cache its block table, counts and seek points."""
    stem = _stem(path, cache)
    table = bytearray()
    counts = Counts()
    token_counts = np.zeros(0, np.int64)
    for records, documents in read_runs(path, show):
        data = b"".join(FRAME.pack(len(record)) + record for record in records)
        row = (len(data), zlib_ng.crc32(data), len(records), len(documents.token_ids))
        table += np.array(row, BLOCK).tobytes()
        counts += Passage.of(documents).counts()
        token_counts = add_counts(token_counts, np.bincount(documents.token_ids))
    if not counts.tokens:
        raise InputError(f"{path}: the shard is empty: it holds no text. Remove it, or build it again.")
    blocks = np.frombuffer(bytes(table), BLOCK)
    entry = ShardEntry("shard", path.stat().st_size, file_checksum(path), blocks, counts)
    with atomic_path(stem.with_suffix(".seek")) as scratch:
        write_seek_points(path, offsets_of(blocks["size"])[:-1], scratch)
    with atomic_path(stem.with_suffix(".scan")) as scratch:
        summary = json.dumps(entry.to_json()).encode() + b"\n" + token_counts.astype("<i8").tobytes()
        scratch.write_bytes(zlib_ng.compress(summary, 2))
    return Shard(path, entry, stem.with_suffix(".seek")), token_counts

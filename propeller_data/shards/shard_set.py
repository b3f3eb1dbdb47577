"""Finds the shards that a folder, a file or a glob names."""

import glob
import hashlib
import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from propeller_data.errors import InputError
from propeller_data.shards.manifest import MANIFEST_NAME, Counts, Manifest, ShardEntry
from propeller_data.shards.records import GZIP_MAGIC
from propeller_data.shards.scan import add_counts, scan_shards
from propeller_data.shards.shard import Shard

logger = logging.getLogger(__name__)
_LISTED_FAULTS = 20

Split = Literal["train", "valid"]
ShardPaths = str | Path | list[str]


@dataclass(frozen=True, eq=False)
class ShardSet:
    """The shards that are read as one corpus."""

    name: str
    """The source, as the user gave it."""
    shards: list[Shard]
    token_counts: NDArray[np.int64]
    """How often each id occurs; for any shards of a built folder, in its whole train split."""
    vocab_fingerprint: str | None
    vocab_folder: Path | None
    """The built folder, which holds the tokenizer too. Both are None for upstream's shards."""
    skips_damage: bool = False
    """Whether a block that cannot be read counts as empty, instead of raising."""
    damaged: tuple[Path, ...] = ()
    """The shards that were seen to be damaged on opening. Those in a manifest are still among `shards`."""

    @cached_property
    def counts(self) -> Counts:
        return Counts.total(shard.entry.counts for shard in self.shards)

    @property
    def documents(self) -> int:
        return self.counts.documents

    @property
    def tokens(self) -> int:
        return self.counts.tokens

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the shards' contents, order and blocks, which together decide the examples."""
        digest = hashlib.sha256()
        for shard in self.shards:
            digest.update(ascii(shard.entry.checksum).encode() + shard.entry.blocks["tokens"].tobytes())
        return digest.hexdigest()[:16]


def open_corpus(source: ShardPaths, split: Split = "train", *, skip_damaged: bool = False) -> ShardSet:
    """Open a folder, a file, a glob, or a list of them as one corpus.

    If it names both held-out shards (`valid-*`) and others, `split` chooses between them. Otherwise it
    gives all that it names, except that a built folder gives nothing but the split asked for.
    """
    found = _Found(source)
    source = found.name
    paths = found.paths[split] or found.paths["train"] + found.paths["valid"]
    if not found.paths[split] and (Path(source) / MANIFEST_NAME).is_file():
        remedy = "--valid_ratio above 0" if split == "valid" else "more text or a lower --valid_ratio"
        raise InputError(f"{source} has no {split} shards. Build it again with {remedy}.")

    shards = {path: Shard(path, found.entries[path]) for path in paths if path in found.entries}
    faults: dict[Path, InputError] = {}
    for shard in shards.values():
        try:
            shard.check_size()
        except InputError as fault:
            if not skip_damaged:
                raise
            # It keeps its place in the order of blocks, so the rest of the data is read as before.
            faults[shard.path] = fault
    manifests = {path.parent: found.manifests[path.parent] for path in shards}
    fingerprints = {manifest.vocab_fingerprint: folder for folder, manifest in reversed(manifests.items())}
    if len(fingerprints) > 1:
        folders = " and ".join(sorted(map(str, fingerprints.values())))
        raise InputError(f"{folders} were built with different vocabularies. Build them with the same one.")

    token_counts = np.zeros(0, np.int64)
    for manifest in manifests.values():
        token_counts = add_counts(token_counts, manifest.token_counts)
    unlisted = [path for path in paths if path not in shards]
    for shard, counts in scan_shards(unlisted, faults if skip_damaged else None):
        shards[shard.path] = shard
        token_counts = add_counts(token_counts, counts)
    vocab_fingerprint, vocab_folder = next(iter(fingerprints.items()), (None, None))
    _report(source, faults, len(paths))
    if not shards:
        raise InputError(f"Every shard of {source} is damaged. Copy or build them again.")
    kept = [shards[path] for path in paths if path in shards]
    damaged = tuple(sorted(faults))
    return ShardSet(source, kept, token_counts, vocab_fingerprint, vocab_folder, skip_damaged, damaged)


def _report(source: str, faults: dict[Path, InputError], shards: int) -> None:
    if faults:
        lines = "".join(f"\n  {faults[path]}" for path in sorted(faults)[:_LISTED_FAULTS])
        logger.warning("%s: %d of %d shards are damaged:%s", source, len(faults), shards, lines)


def has_held_out(source: ShardPaths) -> bool:
    """Tell whether the source names held-out shards beside those to train on."""
    return all(_Found(source).paths.values())


class _Found:
    """The shards that a source names, by split, with the manifest entries of those that have one."""

    def __init__(self, source: ShardPaths) -> None:
        names = source if isinstance(source, list) else [str(source)]
        self.name = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
        self.paths: dict[Split, list[Path]] = {"train": [], "valid": []}
        self.manifests: dict[Path, Manifest] = {}
        self.entries: dict[Path, ShardEntry] = {}
        self._splits: dict[Path, Split] = {}
        matches = [match for name in names for match in _matches(name)]
        files = [file for match in matches for file in self._shards_at(Path(os.path.abspath(match)))]
        for path in dict.fromkeys(files):
            by_name: Split = "valid" if path.name.startswith("valid-") else "train"
            if path not in self.entries or self.entries[path].tokens:
                self.paths[self._splits.get(path, by_name)].append(path)
        if not any(self.paths.values()):
            raise InputError(
                f"{self.name} holds no shards with text in them. ernie-pt build makes them from text."
            )

    def _shards_at(self, path: Path) -> list[Path]:
        """List the shards that a file or folder stands for, leaving out a built folder's other files."""
        if not path.is_dir():
            if not path.is_file():
                raise InputError(
                    f"{path} is not a regular file. A shard must be one, since it is read in parts."
                )
            is_companion = self._manifest(path.parent) and path not in self.entries and not _is_gzip(path)
            return [] if is_companion else [path]
        if manifest := self._manifest(path):
            return [path / entry.name for entry in manifest.train + manifest.valid]
        files = [
            file for file in sorted(path.iterdir()) if not file.is_dir() and not file.name.startswith(".")
        ]
        return [shard for file in files if _is_gzip(file) for shard in self._shards_at(file)]

    def _manifest(self, folder: Path) -> Manifest | None:
        if folder not in self.manifests and (folder / MANIFEST_NAME).is_file():
            manifest = self.manifests[folder] = Manifest.load(folder)
            splits: dict[Split, list[ShardEntry]] = {"train": manifest.train, "valid": manifest.valid}
            for split, entries in splits.items():
                for entry in entries:
                    self.entries[folder / entry.name] = entry
                    self._splits[folder / entry.name] = split
        return self.manifests.get(folder)


def _matches(name: str) -> list[str]:
    pattern = os.path.expanduser(name)
    matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise InputError(f"{name!r} matches no file or folder. Give a folder of shards, a shard or a glob.")
    return matches


def _is_gzip(path: Path) -> bool:
    """Tell gzip by its name or its first bytes. The name gets a damaged shard reported, not skipped."""
    if path.suffix == ".gz" or not path.is_file():
        return path.suffix == ".gz"
    with path.open("rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC

"""Puts a finished vocabulary or build in its folder without harming what else is there."""

import hashlib
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.formats.folder import RECORD, SENTENCEPIECE, VOCAB
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.atomic import PARTIAL_SUFFIX, remove, write_text
from propeller_data.shards.manifest import MANIFEST_NAME, Manifest

log = logging.getLogger(__name__)

PHRASES = "phrases.txt"
CHECKSUMS = "ernie-pt.sha256"
"""Lists, as `sha256sum` does, the files that we wrote and that a user may edit."""
MODEL_FILES = ("config.json", "ernie_config.json")
_TOKENIZER_FILES = (VOCAB, RECORD, SENTENCEPIECE)
_PHRASE_LISTS = re.compile(r"phrases(-\d+)?\.txt")
OUR_NAMES = re.compile(
    "|".join([*map(re.escape, (*_TOKENIZER_FILES, CHECKSUMS, MANIFEST_NAME)), _PHRASE_LISTS.pattern])
    + r"|(train|valid)-\d{5}\.gz"
)
"""Every name that `vocab` and `build` write."""


class OutFolder:
    """The --out of `vocab` or `build`. It replaces only what we wrote, nobody changed, and is no input."""

    def __init__(self, path: Path, inputs: Iterable[str | Path]) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--out {path} is a file, but must be a folder.")
        self._inputs = set(map(os.path.realpath, inputs))

    def require_room_for_vocabulary(self) -> None:
        """Refuse a folder whose tokenizer files are the user's."""
        if theirs := next((name for name in _TOKENIZER_FILES if self._is_users(name)), None):
            cause = "an input" if self._is_input(theirs) else "not as ernie-pt wrote it"
            raise InputError(
                f"{self.path / theirs} would be replaced, but it is {cause}. "
                "Move it, or choose another --out."
            )

    def save_vocabulary(self, tokenizer: ErnieTokenizer) -> None:
        """Replace the folder's tokenizer, unless a model or shards depend on another."""
        with self._scratch() as scratch:
            self._stage_tokenizer(tokenizer, scratch, (*MODEL_FILES, MANIFEST_NAME))
            self._install(scratch, [])

    @contextmanager
    def building(self, tokenizer: ErnieTokenizer) -> Iterator[Path]:
        """Yield a scratch folder whose files replace any earlier build if the block succeeds."""
        with self._scratch() as scratch:
            shards = self._earlier_shards()
            self._stage_tokenizer(tokenizer, scratch, MODEL_FILES)
            yield scratch
            lists = [name for name in self._checksums() if _PHRASE_LISTS.fullmatch(name)]
            self._install(scratch, shards + [name for name in lists if not self._is_users(name)])

    def stage_phrases(self, phrases: list[str], scratch: Path) -> None:
        """Write the mined phrases under the first name that no file of the user's has."""
        names = itertools.chain([PHRASES], (f"phrases-{number}.txt" for number in itertools.count(2)))
        name = next(name for name in names if not self._is_users(name))
        if name != PHRASES:
            log.info(f"{self.path / PHRASES} stays as it is, and the mined phrases go to {name}.")
        write_text(scratch / name, "".join(f"{phrase}\n" for phrase in phrases))

    def _stage_tokenizer(self, tokenizer: ErnieTokenizer, scratch: Path, dependants: tuple[str, ...]) -> None:
        if self._holds(tokenizer):
            return
        found = [name for name in dependants if (self.path / name).exists()]
        if found and (self.path / VOCAB).exists():
            raise InputError(
                f"{self.path} has a {found[0]} that goes with another vocabulary. Choose another --out."
            )
        self.require_room_for_vocabulary()
        tokenizer.save_pretrained(scratch)

    def _holds(self, tokenizer: ErnieTokenizer) -> bool:
        with suppress(InputError):
            if any((self.path / name).exists() for name in (VOCAB, SENTENCEPIECE)):
                return ErnieTokenizer.from_pretrained(self.path).spec == tokenizer.spec
        return False

    def _is_input(self, name: str) -> bool:
        return os.path.realpath(self.path / name) in self._inputs

    def _is_users(self, name: str) -> bool:
        file = self.path / name
        if not os.path.lexists(file):
            return False
        return self._is_input(name) or not file.is_file() or self._checksums().get(name) != _sha256(file)

    def _checksums(self) -> dict[str, str]:
        """Give the checksum, as we wrote it, of each file that a user may edit."""
        if (self.path / CHECKSUMS).is_file():
            listed = (self.path / CHECKSUMS).read_text("utf-8", "replace")
            return {name: digest for digest, name in re.findall(r"^(\w{64})  (\S+)$", listed, re.MULTILINE)}
        if not (self.path / RECORD).is_file():
            return {}
        # A tokenizer that we saved without the list is taken to be unchanged, unless a manifest disagrees.
        with suppress(InputError):
            fingerprint = Manifest.load(self.path).vocab_fingerprint
            if fingerprint != ErnieTokenizer.from_pretrained(self.path).fingerprint:
                return {}
        return {name: _sha256(self.path / name) for name in _TOKENIZER_FILES if (self.path / name).is_file()}

    def _earlier_shards(self) -> list[str]:
        """List the shards of an earlier build, and refuse any others."""
        names = []
        if (self.path / MANIFEST_NAME).exists():
            manifest = Manifest.load(self.path)
            names = [entry.name for entry in manifest.train + manifest.valid]
        for shard in [*self.path.glob("train-*.gz"), *self.path.glob("valid-*.gz")]:
            if shard.name not in names:
                raise InputError(f"{shard} is not from an earlier build. Move it, or choose another --out.")
        if given := next(filter(self._is_input, [*names, MANIFEST_NAME, CHECKSUMS]), None):
            raise InputError(f"{self.path / given} is an input, and would be replaced. Choose another --out.")
        return names

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        scratch, lock = self.path / f".build{PARTIAL_SUFFIX}", FileLock(self.path / ".build.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another build is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            remove(scratch)  # what a killed build left
            scratch.mkdir()
            yield scratch
        finally:
            remove(scratch)
            lock.release()
            remove(Path(lock.lock_file))
            if is_new:
                with suppress(OSError):
                    self.path.rmdir()

    def _install(self, scratch: Path, outdated: list[str]) -> None:
        """Remove the outdated files, and move the new ones in."""
        if (scratch / RECORD).exists():
            self.require_room_for_vocabulary()  # again, as a build may take hours
            outdated = [*outdated, *_TOKENIZER_FILES]
        checksums = {name: digest for name, digest in self._checksums().items() if name not in outdated}
        # The manifest goes first: shards without one would pass for upstream's, however few had arrived.
        files = sorted(scratch.iterdir(), key=lambda file: file.name != MANIFEST_NAME)
        for file in files:
            if file.name in _TOKENIZER_FILES or _PHRASE_LISTS.fullmatch(file.name):
                checksums[file.name] = _sha256(file)
        for name in outdated:
            remove(self.path / name)
        write_text(self.path / CHECKSUMS, "".join(f"{checksums[n]}  {n}\n" for n in sorted(checksums)))
        for file in files:
            os.replace(file, self.path / file.name)


def _sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()

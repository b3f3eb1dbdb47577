"""Puts a finished vocabulary or build in its folder without harming what else is there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.atomic import PARTIAL_SUFFIX, remove
from propeller_data.shards.manifest import MANIFEST_NAME, Manifest

PHRASES = "phrases.txt"
MODEL_FILES = ("config.json", "ernie_config.json")


def require_folder(out: Path) -> None:
    """Refuse an --out that is a file."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file, but must be a folder.")


def protect_vocabulary(out: Path, tokenizer: ErnieTokenizer, users: tuple[str, ...]) -> None:
    """Refuse to replace the vocabulary on which one of the files `users` depends."""
    found = [name for name in users if (out / name).exists()]
    if found and (out / "vocab.txt").exists() and ErnieTokenizer.from_pretrained(out).spec != tokenizer.spec:
        raise InputError(f"{out} has a {found[0]} that goes with another vocabulary. Choose another --out.")


@contextmanager
def building(out: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files replace any earlier build in `out` if the block succeeds."""
    require_folder(out)
    is_new = not out.exists()
    earlier = _earlier_build(out)
    out.mkdir(parents=True, exist_ok=True)
    scratch, lock = out / f".build{PARTIAL_SUFFIX}", FileLock(out / ".build.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another build is writing to {out}. Wait for it, or choose another --out."
        ) from None
    try:
        remove(scratch)  # what a killed build left
        scratch.mkdir()
        yield scratch
        for name in earlier:
            remove(out / name)
        # The manifest goes first: shards without one would pass for upstream's, however few had arrived.
        for file in sorted(scratch.iterdir(), key=lambda file: file.name != MANIFEST_NAME):
            os.replace(file, out / file.name)
    finally:
        remove(scratch)
        lock.release()
        remove(Path(lock.lock_file))
        if is_new:
            with suppress(OSError):
                out.rmdir()


def _earlier_build(out: Path) -> list[str]:
    """List the files of an earlier build in `out`, and refuse shards that are not among them."""
    names = []
    if (out / MANIFEST_NAME).exists():
        manifest = Manifest.load(out)
        names = [entry.name for entry in manifest.train + manifest.valid]
        names += [PHRASES] if manifest.build.get("mined_phrases") else []
    for shard in [*out.glob("train-*.gz"), *out.glob("valid-*.gz")]:
        if shard.name not in names:
            raise InputError(f"{shard} is not from an earlier build. Move it, or choose another --out.")
    return names

"""`--text`: a vocabulary and shards with the default settings, built once inside the run's folder."""

import hashlib
import logging
import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from ernie_pt.errors import InputError
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.prepare.build import BuildOptions, build_shards
from ernie_pt.prepare.corpus import find_files
from ernie_pt.prepare.readers.options import reading_given
from ernie_pt.prepare.vocab import VocabOptions, train_vocab
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.shards.manifest import MANIFEST_NAME

logger = logging.getLogger(__name__)


def shards_of_text(options: PretrainOptions, vocab: str | None, cased: bool = False) -> str:
    """Build the shards of --text unless they exist, and return their folder."""
    files = find_files(options.text, options.save_dir)
    return build_once(
        files, options.save_dir, vocab, options.vocab_size, cased=cased, **reading_given(options)
    )


def build_once(
    files: list[str],
    save_dir: Path,
    vocab: str | None,
    vocab_size: int = 0,
    valid_ratio: float = BuildOptions.valid_ratio,
    cased: bool = False,
    **reading: Any,
) -> str:
    """Build shards unless they exist, and return their folder. Changed text gets a new folder.

    `reading` has the `ReadingOptions` that are not defaults, so that one more option renames no folder.
    """
    if not all(map(os.path.isfile, files)):
        raise InputError("--text takes files, since a resume needs them again. ernie-pt build reads pipes.")
    stamps = [(os.path.abspath(file), os.path.getsize(file), os.path.getmtime(file)) for file in files]
    vocabulary = (
        ErnieTokenizer.from_pretrained(vocab).fingerprint
        if vocab
        else (vocab_size, "cased")
        if cased
        else vocab_size
    )
    recipe = ascii((stamps, vocabulary, *sorted(reading.items())))
    folder = save_dir / f"shards-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    save_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(save_dir / ".shards.lock"):  # one rank builds while the others wait
        if not (folder / MANIFEST_NAME).exists():
            logger.info("Building shards in %s.", folder)
            if vocab is None:
                train_vocab(VocabOptions(inputs=files, out=folder, size=vocab_size, cased=cased, **reading))
            build_shards(
                BuildOptions(
                    inputs=files, vocab=vocab or str(folder), out=folder, valid_ratio=valid_ratio, **reading
                )
            )
    return str(folder)

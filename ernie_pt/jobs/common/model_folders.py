"""What the jobs that turn one model folder into another share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import FolderOptions
from ernie_pt.model.formats import StoredModel, read_model
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.atomic import atomic_path


def read_source(options: FolderOptions) -> tuple[StoredModel, ErnieTokenizer]:
    """The model and its tokenizer. `out` is checked first, since a download can take long."""
    out = Path(options.out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Remove it, or choose another --out.")
    return read_with_tokenizer(options.model, options.weights)


def read_with_tokenizer(name: str, weights: Path | None) -> tuple[StoredModel, ErnieTokenizer]:
    stored = read_model(name, weights)
    tokenizer = ErnieTokenizer.from_pretrained(stored.folder or name)
    if len(tokenizer) > stored.config.vocab_size:
        raise InputError(
            f"{name}: the vocabulary has {len(tokenizer):,} entries, but the model has only "
            f"{stored.config.vocab_size:,} word vectors. Restore the vocabulary that it was trained with."
        )
    return stored, tokenizer


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that becomes `path` if the block succeeds."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.mkdir()
        yield scratch

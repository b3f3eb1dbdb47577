"""Gives a trained model new words, or room for longer texts."""

import logging
from dataclasses import dataclass

from ernie_pt.errors import InputError, require_range
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.new_folder import new_folder, require_empty
from ernie_pt.jobs.common.options import FolderOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.formats import write_ernie
from ernie_pt.model.formats.task_heads import TASKS_FILE
from ernie_pt.model.surgery import with_positions, with_words
from ernie_pt.text.lines import display_name, read_lines

logger = logging.getLogger(__name__)

_MAX_POSITIONS = 1 << 17
_MAX_WORDS = 500_000
_MAX_WORD_CHARACTERS = 100


@dataclass(kw_only=True)
class ExtendOptions(FolderOptions):
    words: str | None = None
    """A file with one word a line, or - for standard input. Anything after a tab is ignored."""
    max_positions: int | None = None
    """The new length of the position table."""
    encoding: str | None = None
    """Of the words file, if it is not UTF-8."""


@with_threads
def extend(options: ExtendOptions) -> None:
    """Write a copy of the model with the new words, the longer position table or both."""
    if options.words is None and options.max_positions is None:
        raise InputError("there is nothing to do: give --words FILE, --max_positions N or both.")
    require_range(options, "max_positions", low=1, high=_MAX_POSITIONS)
    words = [] if options.words is None else _read_words(options.words, options.encoding)
    require_empty(options.out)
    source = TrainedModel.open(options.model, options.weights)
    model, tokenizer = source.stored, source.tokenizer
    if model.published_head or (model.folder and (model.folder / TASKS_FILE).exists()):
        logger.warning(
            "The task heads of %s are left out. Fine-tune the extended model again.", options.model
        )
    if options.max_positions:
        length, current = options.max_positions, model.config.max_position_embeddings
        if length < current:
            raise InputError(f"--max_positions is {length}, but the model already has {current} positions.")
        model = with_positions(model, length)
    if words:
        first_id = len(tokenizer)
        tokenizer, old_pieces = tokenizer.with_words(words)
        model = with_words(model, first_id, old_pieces)
        logger.info("Added %d of %d words; the rest were one token already.", len(old_pieces), len(words))
    with new_folder(options.out) as folder:
        write_ernie(folder, model.config, model.weights)
        tokenizer.save_pretrained(folder)
    logger.info(
        "Wrote %s. Build shards with --vocab %s, and continue pretraining it.", options.out, options.out
    )


def _read_words(path: str, encoding: str | None) -> list[str]:
    words: dict[str, None] = {}
    for number, line in read_lines(path, encoding):
        word = line.strip().partition("\t")[0].strip()
        if len(word) > _MAX_WORD_CHARACTERS or len(words) > _MAX_WORDS:
            raise InputError(
                f"{display_name(path)}, line {number}: expected one word a line, of at most "
                f"{_MAX_WORD_CHARACTERS} characters, and at most {_MAX_WORDS:,} words."
            )
        if word:
            words[word] = None
    if not words:
        raise InputError(f"{display_name(path)} has no words. Write one word a line.")
    return list(words)

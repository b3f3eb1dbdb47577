"""Settles how a model turns texts into vectors, for `encode` and for an export that must do the same."""

from dataclasses import replace

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.formats.sentence_modules import SentenceModules, has_modules, read_modules, read_prompts
from ernie_pt.tasks.task import POOLINGS, Task


def choose_modules(
    model: TrainedModel, pooling: str, normalize: bool, max_seqlen: int | None
) -> SentenceModules:
    """Take the model's own modules for `auto`. Any other pooling sets them aside, and keeps the prompts."""
    folder = model.stored.folder
    if pooling == "auto" and folder and has_modules(folder):
        try:
            modules = read_modules(folder)
        except InputError as error:
            raise InputError(f"{error} To use the encoder without them, give --pooling mean.") from None
    elif pooling == "auto" and model.embedding_tasks:
        task = Task.from_head(*next(iter(model.embedding_tasks.items())))  # they share these settings
        poolings, length = (task.pooling or POOLINGS[0],), task.max_seqlen
        modules = SentenceModules(poolings=poolings, normalize=True, max_seqlen=length, similarity="cosine")
    else:
        prompts = read_prompts(folder) if folder else {}
        modules = SentenceModules(poolings=("cls" if pooling == "first" else "mean",), prompts=prompts)
    if pooling in ("first", "pooled") and model.stored.config.causal:
        raise InputError(f"{model.name} is causal, so [CLS] sees no text. Use --pooling mean.")
    length = model.row_length(max_seqlen, modules.max_seqlen)
    if length <= model.tokenizer.token_space.template.single_specials:
        raise InputError(f"Rows of {length} tokens leave {model.name} no room for text. Raise --max_seqlen.")
    return replace(modules, normalize=modules.normalize or normalize, max_seqlen=length)

"""Suggests words for each mask in a text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import FillMaskOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.engines import open_engine
from ernie_pt.jobs.use.engines.base import Engine
from ernie_pt.tasks.types.base import softmax
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer


@dataclass(frozen=True)
class Suggestion:
    token: str
    id: int
    probability: float


@dataclass(frozen=True)
class FilledText:
    text: str
    masks: list[list[Suggestion]]
    """For each mask in turn, the likeliest tokens first."""
    filled: str
    """The text with the likeliest token in place of each mask."""


@with_threads
def fill_mask(options: FillMaskOptions) -> list[FilledText]:
    """Suggest the likeliest tokens for each mask of each text."""
    model = TrainedModel.open_to_run(options.model, options.weights)
    require_word_head(model)
    engine = open_engine(model, {}, "fp32", fused_ops=False)  # a few texts would not repay their checks
    return [fill(model, engine, text, options.top_k) for text in options.texts]


def require_word_head(model: TrainedModel) -> None:
    """Refuse a model that cannot fill masks."""
    if not model.stored.has("MLM head") or model.stored.config.causal:
        raise InputError(
            f"{model.name} has no masked-word head, so it cannot fill masks.{model.why_no_word_head()}"
        )


def fill(model: TrainedModel, engine: Engine, text: str, top_k: int) -> FilledText:
    """Suggest `top_k` tokens for each mask of one text."""
    tokenizer, limit = model.tokenizer, model.stored.config.max_position_embeddings
    ids, _ = tokenizer.encode(text.replace("[MASK]", tokenizer.mask_token))
    masks = np.flatnonzero(ids == tokenizer.mask_id)
    if not len(masks):
        spellings = " or ".join(dict.fromkeys(("[MASK]", tokenizer.mask_token)))
        raise InputError(f"There is no {spellings} in {text[:80]!r}.")
    if len(ids) > limit:
        raise InputError(f"{text[:40]!r}... has {len(ids)} tokens, but the model takes {limit}.")
    with engine.running():
        logits = engine.word_logits(ids, masks)
    probabilities = softmax(logits)[:, : len(tokenizer)]  # a table may have more rows than there are tokens
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
    ids[masks] = best[:, 0]
    suggestions = [
        _suggestions(tokenizer, top.tolist(), row) for top, row in zip(best, probabilities, strict=True)
    ]
    return FilledText(text, suggestions, tokenizer.decode(ids[1:-1]))


def _suggestions(
    tokenizer: ErnieTokenizer, ids: Sequence[int], probabilities: np.ndarray
) -> list[Suggestion]:
    tokens = tokenizer.readable_tokens(ids)
    return [Suggestion(token, id_, float(probabilities[id_])) for token, id_ in zip(tokens, ids, strict=True)]

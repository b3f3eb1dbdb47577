"""Suggests words for each mask in a text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import FillMaskOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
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
    model = TrainedModel.open(options.model, options.weights)
    if not model.stored.has("MLM head") or model.stored.config.causal:
        raise InputError(
            f"{options.model} has no masked-word head, so it cannot fill masks.{model.why_no_word_head()}"
        )
    return [_fill(model.network, model.tokenizer, text, options.top_k) for text in options.texts]


@paddle.no_grad()
def _fill(model: ErnieModelForPretraining, tokenizer: ErnieTokenizer, text: str, top_k: int) -> FilledText:
    ids, types = tokenizer.encode(text.replace("[MASK]", tokenizer.mask_token))
    masks = np.flatnonzero(ids == tokenizer.mask_id)
    if not len(masks):
        spellings = " or ".join(dict.fromkeys(("[MASK]", tokenizer.mask_token)))
        raise InputError(f"There is no {spellings} in {text[:80]!r}.")
    if len(ids) > model.config.max_position_embeddings:
        raise InputError(
            f"{text[:40]!r}... has {len(ids)} tokens, "
            f"but the model takes {model.config.max_position_embeddings}."
        )
    logits = model.word_logits(model.encode(ids, types, Sequences([len(ids)]), masks))
    # A table may have more rows than the vocabulary has tokens.
    probabilities = paddle.nn.functional.softmax(logits).numpy()[:, : len(tokenizer)]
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

"""Continues a row of tokens with a causal model, one token at a time."""

from collections.abc import Sequence

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.layout import Cache
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining


class Context:
    """The tokens in the model's view: `first_id`, then up to `room` of the newest."""

    def __init__(
        self, model: ErnieModelForPretraining, first_id: int, prompt: Sequence[int], room: int, cache: bool
    ) -> None:
        self._model, self._room, self._keeps_cache = model, room, cache
        self._ids = [first_id, *prompt[-room:]]
        self._cache: Cache | None = None

    def append(self, token: int) -> None:
        self._ids.append(token)
        if len(self._ids) > 1 + self._room:
            # Positions are absolute, so any slide voids the cache. Dropping half at once makes that rare.
            del self._ids[1 : -((self._room + 1) // 2)]
            self._cache = None

    @paddle.no_grad()
    def next_logits(self) -> NDArray[np.float32]:
        """Compute the logits of the next token. Call it only once between two appends."""
        ids = np.array(self._ids, np.int64)
        if self._keeps_cache:
            last = self._last_state_from_cache(ids)
        else:
            last = self._model.encode(
                ids, np.zeros_like(ids), Sequences([len(ids)]), np.array([len(ids) - 1])
            )
        return self._model.word_logits(last).numpy()[0]

    def _last_state_from_cache(self, ids: NDArray[np.int64]) -> paddle.Tensor:
        past, positions = self._cache, np.arange(len(ids))
        new = np.s_[None, past[0][0].shape[1] if past else 0 :]
        may_see = (positions[new][..., None] >= positions).astype(np.float32)
        self._model.return_additional_info = True
        _, states, info = ErnieModel.forward(
            self._model, ids[new], pos_ids=positions[new], attn_bias=may_see, past_cache=past
        )
        keys, values = info["caches"]  # of the new tokens alone
        self._cache = (_join(past[0], keys), _join(past[1], values)) if past else (keys, values)
        return states[:, -1]


def _join(old: list[paddle.Tensor], new: list[paddle.Tensor]) -> list[paddle.Tensor]:
    return [paddle.concat(pair, axis=1) for pair in zip(old, new, strict=True)]


def draw(
    logits: NDArray[np.floating], temperature: float, top_k: int | None, random: np.random.Generator
) -> int:
    """Draw a token from the softmax of `logits / temperature`, or at temperature 0 take the likeliest."""
    if temperature == 0:
        return int(logits.argmax())
    with np.errstate(over="ignore"):  # a tiny temperature gives minus infinity, which is right
        weights = np.exp((logits.astype(np.float64) - logits.max()) / temperature)
    if top_k is not None and top_k < len(logits):
        weights[np.argpartition(logits, -top_k)[:-top_k]] = 0
    return int(random.choice(len(weights), p=weights / weights.sum()))

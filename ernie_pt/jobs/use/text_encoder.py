"""The steps around the encoder that turn texts into vectors: the prompt, the rows and the pooling."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import Pooling
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.engines.base import Engine, Ids
from ernie_pt.model.formats.sentence_modules import SentenceModules
from ernie_pt.model.pooling import POOLINGS, States, unit_length

T = TypeVar("T")
_BATCHES_SORTED_TOGETHER = 8
_CHARACTERS_CUT_TOGETHER = 50_000
_CHARACTERS_PER_TOKEN = 20  # far above any language's mean


class TextEncoder:
    """Encodes texts in one way, and counts the empty and the cut ones."""

    def __init__(
        self,
        model: TrainedModel,
        modules: SentenceModules,
        pooling: Pooling,
        prompt: str | None,
        prompt_name: str | None,
        nested_width: int | None,
    ) -> None:
        """`nested_width` cuts a vector before it is normalised, unlike the modules' own width."""
        if pooling == "pooled" and not model.stored.has("pooler"):
            raise InputError(f"{model.name} has no pooler. Use --pooling mean.")
        self._tokenizer, self._modules, self._pooling = model.tokenizer, modules, pooling
        self._prompt = _named_prompt(model, modules, prompt_name) if prompt is None else prompt
        self.row_length, self.truncated, self.empty = model.row_length(modules.max_seqlen), 0, 0
        self._room = self.row_length - model.tokenizer.spec.template.single_specials
        prompt_tokens = len(self._tokenizer.tokenize(self._prepared(""))) if self._prompt else 0
        if prompt_tokens >= self._room:
            raise InputError(f"The prompt leaves no room for text in rows of {self.row_length} tokens.")
        skips_prompt = self._prompt and not modules.pools_prompt
        self._start = self.row_length - self._room + prompt_tokens - 1 if skips_prompt else 0
        whole = model.stored.config.hidden_size * len(modules.poolings)
        self.whole_width = min(whole, modules.width or whole)
        if nested_width and nested_width > self.whole_width:
            raise InputError(
                f"--width is {nested_width}, but the vectors of {model.name} have {self.whole_width} numbers."
            )
        self._nested_width, self.width = nested_width, nested_width or self.whole_width

    def encode(self, engine: Engine, texts: Iterable[str], batch_tokens: int) -> Iterator[tuple[States, Ids]]:
        """Yield the vectors of the texts in order, a part at a time, with the lengths of that part's rows."""
        for rows in _groups(self._rows(texts), _BATCHES_SORTED_TOGETHER * batch_tokens, len):
            lengths = [len(row) for row in rows]
            # Plain attention pads to the longest, so rows of like length go together.
            longest_first = sorted(range(len(rows)), key=lengths.__getitem__, reverse=True)
            results: dict[int, States] = {}
            with engine.running():
                for batch in _groups(longest_first, batch_tokens, lengths.__getitem__):
                    results.update(zip(batch, self._pooled(engine, [rows[n] for n in batch]), strict=True))
            vectors = np.concatenate([results[n] for n in range(len(rows))])[:, : self._nested_width]
            vectors = unit_length(vectors) if self._modules.normalize else vectors
            yield vectors[:, : self._modules.width], np.array(lengths, np.int64)

    def _prepared(self, text: str) -> str:
        return (self._prompt + text).lower() if self._modules.lower_case else self._prompt + text

    def _rows(self, texts: Iterable[str]) -> Iterator[Ids]:
        cut, prepared = self._tokenizer.encode_with_offsets, map(self._prepared, texts)
        for group in _groups(prepared, _CHARACTERS_CUT_TOGETHER, lambda text: len(text) + 1):
            heads = [text[: _CHARACTERS_PER_TOKEN * self.row_length] for text in group]
            for text, head, (ids, _) in zip(group, heads, cut(heads), strict=True):
                # With as many tokens to spare, the cut in the text cannot have changed those that stay.
                if len(head) < len(text) and len(ids) <= 2 * self.row_length:
                    ids = cut([text])[0][0]
                self.truncated += len(ids) > self._room
                self.empty += not ids or text == self._prepared("")
                yield self._tokenizer.build_for_ernie(ids[: self._room])[0]

    def _pooled(self, engine: Engine, rows: list[Ids]) -> list[States]:
        """Compute each row's vectors, of shape [1 or tokens, width]."""
        if self._pooling == "pooled":
            return list(engine.pooled(rows)[:, None])
        only_first = self._modules.poolings == ("cls",) and not self._start
        each = engine.states(rows, only_first)
        return each if only_first or self._pooling == "tokens" else [self._pool(own)[None] for own in each]

    def _pool(self, states: States) -> States:
        start = min(self._start, len(states) - 1)  # a prompt's end may merge with a short text
        return np.concatenate([POOLINGS[name](states, start) for name in self._modules.poolings])


def _named_prompt(model: TrainedModel, modules: SentenceModules, name: str | None) -> str:
    name = modules.default_prompt_name if name is None else name
    if name is not None and name not in modules.prompts:
        known = f"It has {list(modules.prompts)!r:.200}" if modules.prompts else "Give the text with --prompt"
        raise InputError(f"{model.name} has no prompt called {name!r:.60}. {known}.")
    return "" if name is None else modules.prompts[name]


def _groups(items: Iterable[T], limit: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Group the items in order. A group ends with the item that brings its size to `limit`."""
    group: list[T] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= limit:
            yield group
            group, size = [], 0
    if group:
        yield group

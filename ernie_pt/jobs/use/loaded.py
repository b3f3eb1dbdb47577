"""A model that is loaded once, for a program that asks it again and again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.host.cpu import MOST_THREADS
from ernie_pt.jobs.common.options import EncodeOptions, FillMaskOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.use.chosen_task import own_task
from ernie_pt.jobs.use.engines import open_engine
from ernie_pt.jobs.use.fill_mask import FilledText, fill, require_word_head
from ernie_pt.jobs.use.text_encoder import TextEncoder
from ernie_pt.model.formats.sentence_modules import SentenceModules
from ernie_pt.model.pooling import States
from ernie_pt.tasks.dataset import Dataset, make_features
from ernie_pt.tasks.features import FeatureMaker, in_chunks
from ernie_pt.tasks.given.items import examples_of, listed_texts
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.types.base import Prediction


def load(
    model: str | Path, task: str | None = None, threads: int | None = None, *, fused_ops: bool = True
) -> "LoadedModel":
    """Load a model folder, a Hugging Face name or an ONNX export. A model with one task needs no `task`."""
    if threads is not None:
        _require_count("threads", threads, MOST_THREADS)
    return LoadedModel(TrainedModel.open_to_run(model), task, threads, fused_ops)


class LoadedModel:
    """Takes strings and gives results. Several threads may call it at once."""

    def __init__(self, model: TrainedModel, task: str | None, threads: int | None, fused_ops: bool) -> None:
        """Do all that reads a file. A use that the model lacks is refused only when it is asked for."""
        self._model, heads = model, {}
        self._maker: FeatureMaker | str
        self._modules: SentenceModules | str
        try:
            chosen, head = own_task(model, task)
            self._maker, heads = FeatureMaker(chosen, model.tokenizer, training=False), {chosen.name: head}
        except InputError as error:
            if task is not None:
                raise
            self._maker = str(error)
        try:
            self._modules = choose_modules(model, "auto", False, None)
        except InputError as error:
            self._modules = str(error)
        self._engine = open_engine(model, heads, None, fused_ops, threads)
        self._engine.warm_up(model.tokenizer.encode("a")[0])

    def predict(self, items: Iterable[str | Sequence[Any] | Mapping[str, Any]]) -> list[Prediction]:
        """Predict each item: a text, a tuple of the task's texts, or a dict with the task's columns."""
        if isinstance(maker := self._maker, str):
            raise InputError(maker)
        predictions = []
        for examples in in_chunks(examples_of(items, maker.task)):
            features = PackedFeatures(make_features(examples, maker))
            predictions += self._engine.predict(Dataset(maker.task, examples, features, labelled=False))
        return predictions

    def encode(
        self,
        texts: Iterable[str],
        *,
        normalize: bool = False,
        width: int | None = None,
        prompt: str | None = None,
        prompt_name: str | None = None,
    ) -> States:
        """Give the [texts, width] vectors that `ernie-pt encode` does with these flags."""
        if isinstance(modules := self._modules, str):
            raise InputError(modules)
        if prompt is not None and prompt_name is not None:
            raise InputError("Give either prompt or prompt_name.")
        if width is not None:
            _require_count("width", width)
        modules = replace(modules, normalize=True) if normalize else modules
        encoder = TextEncoder(self._model, modules, "auto", prompt, prompt_name, width)
        parts = encoder.encode(self._engine, listed_texts(texts), EncodeOptions.batch_tokens)
        return np.concatenate([np.zeros((0, encoder.width), np.float32), *(vectors for vectors, _ in parts)])

    def fill_mask(self, text: str, top_k: int = FillMaskOptions.top_k) -> FilledText:
        """Suggest the likeliest tokens for each mask of a text."""
        require_word_head(self._model)
        _require_count("top_k", top_k)
        if not isinstance(text, str):
            raise InputError(f"fill_mask takes one text, and not {text!r:.60}.")
        return fill(self._model, self._engine, text, top_k)


def _require_count(name: str, value: object, most: float = np.inf) -> None:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        limit = f"from 1 to {most}" if np.isfinite(most) else "of at least 1"
        raise InputError(f"{name} is {value!r:.60}, but must be a whole number {limit}.")

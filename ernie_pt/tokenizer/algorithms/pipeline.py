"""The rules of a tokenizer.json, which the `tokenizers` library runs as they are."""

import json
from collections.abc import Sequence
from functools import cached_property, lru_cache

from tokenizers import AddedToken, Tokenizer, normalizers

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.base import (
    NOT_IN_PADDLENLP,
    Algorithm,
    Encode,
    Encoded,
    PaddleNLPForm,
    TransformersForm,
    added_tokens,
    class_config,
    without_leading_space,
)


class Pipeline(Algorithm):
    """Any normaliser, word splitter and model of the `tokenizers` library, such as XLM-R's."""

    has_pipeline = True
    upstream_obstacle = "Upstream's tokenizer cannot use this vocabulary."

    def make_encode(self) -> Encode:
        pipeline = self._build(self._without_special_pieces())
        pipeline.encode_special_tokens = True
        return _encoder(pipeline)

    def make_encode_with_specials(self, plain: Encode) -> Encode:
        return _encoder(self._pipeline)

    def decode(self, tokens: Sequence[str]) -> str:
        return self._pipeline.decode([self.vocab[token] for token in tokens], skip_special_tokens=False)

    def ignores_case(self) -> bool:
        normalizer = self._pipeline.normalizer
        return normalizer is not None and "a" in normalizer.normalize_str("A")

    def for_transformers(self) -> TransformersForm:
        return TransformersForm(class_config(self.spec), self._build(self.spec.pipeline))

    def for_paddlenlp(self) -> PaddleNLPForm:
        raise InputError(NOT_IN_PADDLENLP)

    @cached_property
    def _pipeline(self) -> Tokenizer:
        spec, shared = self.spec, load_pipeline(self.spec.pipeline)
        is_whole = not (spec.lower or spec.added or self._missing_specials(shared))
        return shared if is_whole else self._build(spec.pipeline)

    def _build(self, description: str) -> Tokenizer:
        """Make a pipeline of its own, with what the spec adds: lower case, special tokens and words."""
        pipeline = Tokenizer.from_str(description)
        if self.spec.lower:
            steps = [pipeline.normalizer] if pipeline.normalizer else []
            pipeline.normalizer = normalizers.Sequence([*steps, normalizers.Lowercase()])
        pipeline.add_special_tokens(self._missing_specials(pipeline))
        pipeline.add_tokens(self._added_words(pipeline))
        return pipeline

    def _added_words(self, pipeline: Tokenizer) -> list[AddedToken]:
        return added_tokens(self.spec, pipeline)

    def _missing_specials(self, pipeline: Tokenizer) -> list[str]:
        known = {token.content for token in pipeline.get_added_tokens_decoder().values() if token.special}
        specials = (*self.spec.specials.values(), *self.spec.extra_specials)
        return [token for token in specials if token in self.vocab and token not in known]

    def _without_special_pieces(self) -> str:
        """Rename the special tokens in a unigram model, which would otherwise find "<s>" in plain text."""
        description = json.loads(self.spec.pipeline)
        if isinstance(pieces := description["model"]["vocab"], list):
            specials = set(self.spec.specials.values())
            for entry in (entry for entry in pieces if entry[0] in specials):
                entry[0] = f" {entry[0]}"  # the model never sees a space
            for token in (token for token in description["added_tokens"] if token["id"] < len(pieces)):
                token["content"] = pieces[token["id"]][0]
            return json.dumps(description)
        return self.spec.pipeline


@lru_cache(1)
def load_pipeline(description: str) -> Tokenizer:
    """Load a pipeline that nobody may change. A large one takes seconds, so the last is kept."""
    return Tokenizer.from_str(description)


def _encoder(pipeline: Tokenizer) -> Encode:
    def encode(texts: Sequence[str]) -> list[Encoded]:
        encoded = zip(texts, pipeline.encode_batch(list(texts), add_special_tokens=False), strict=True)
        return [(each.ids, without_leading_space(text, each.offsets)) for text, each in encoded]

    return encode

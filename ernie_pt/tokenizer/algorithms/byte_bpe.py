"""Byte-level BPE, as in RoBERTa and ModernBERT: no text is unknown, and a word's space is in its token."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, processors

from ernie_pt.tokenizer.algorithms.base import WIDE, PaddleNLPForm, TransformersForm, class_config
from ernie_pt.tokenizer.algorithms.pipeline import Pipeline
from propeller_data.tokens import ROBERTA_TEMPLATE

_TAKES_A_SPACE = re.compile(rf"[^\s{WIDE}]")


class ByteLevelBPE(Pipeline):
    """A pipeline whose pieces are runs of UTF-8 bytes, each byte written as one printable character."""

    keeps_spaces = True

    def as_word(self, word: str) -> str:
        return f" {word}" if _TAKES_A_SPACE.match(word) else word

    def decode(self, tokens: Sequence[str]) -> str:
        words = self._pipeline.get_added_tokens_decoder()
        parts: list[str] = []
        run: list[str] = []
        for token in tokens:
            if word := words.get(self.vocab[token]):  # its text is not written in bytes
                parts += [decoders.ByteLevel().decode(run), " " * word.lstrip, word.content]
                run = []
            else:
                run.append(token)
        return "".join([*parts, decoders.ByteLevel().decode(run)])

    def readable(self, token: str) -> str:
        return self.decode([token])

    def for_transformers(self) -> TransformersForm:
        pipeline = self._build(self.spec.pipeline)
        # Only RoBERTa's class takes add_prefix_space, which words that are given one by one need.
        config = self._roberta_config("RobertaTokenizer") or class_config(self.spec)
        trim = processors.ByteLevel(trim_offsets=True, add_prefix_space=False)
        return TransformersForm(config, pipeline, offsets=trim)

    def for_paddlenlp(self) -> PaddleNLPForm:
        if not (config := self._roberta_config("RobertaBPETokenizer")):
            return super().for_paddlenlp()
        model = json.loads(self.spec.pipeline)["model"]
        merges = (merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"])
        files = {
            "vocab.json": json.dumps(model["vocab"]),
            "merges.txt": "".join(f"{line}\n" for line in ("#version: 0.2", *merges)),
        }
        return PaddleNLPForm(config, len(model["vocab"]), [], files=files)

    def _added_words(self, pipeline: Tokenizer) -> list[AddedToken]:
        """Make a whole word take the space before it, as the vocabulary's own words do."""
        return [
            AddedToken(
                word.content,
                single_word=word.single_word,
                lstrip=word.single_word,
                normalized=word.normalized,
            )
            for word in super()._added_words(pipeline)
        ]

    def _roberta_config(self, name: str) -> dict[str, Any]:
        """Give the settings of RoBERTa's class, or none if its fixed rules are not this tokenizer's."""
        spec, description = self.spec, json.loads(self.spec.pipeline)
        splitter = description["pre_tokenizer"]
        is_plain = splitter["type"] == "ByteLevel" and splitter.get("use_regex", True)
        is_plain &= not (spec.lower or description["normalizer"] or description["model"].get("ignore_merges"))
        if not is_plain or spec.template != ROBERTA_TEMPLATE:
            return {}
        ends = {"bos_token": spec.specials["cls"], "eos_token": spec.specials["sep"]}
        return {"tokenizer_class": name, "add_prefix_space": splitter["add_prefix_space"], **ends}

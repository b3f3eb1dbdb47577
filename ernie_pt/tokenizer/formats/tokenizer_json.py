"""Reads the tokenizer.json of the `tokenizers` library, which is all that newer transformers saves."""

import base64
import dataclasses
import json
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.ernie import ATOM_PATTERNS
from ernie_pt.tokenizer.algorithms.wordpiece import MAX_WORD_CHARACTERS
from ernie_pt.tokenizer.formats.classes import TokenizerClass, stated_specials
from ernie_pt.tokenizer.formats.pipelines import (
    SENTENCEPIECE_SPLITTER,
    Description,
    pipeline_spec,
    read_row,
    steps_of,
)
from ernie_pt.tokenizer.formats.vocab_files import (
    Added,
    append_added,
    pieces_of,
    sentencepiece_spec,
    wordpiece_spec,
)
from ernie_pt.tokenizer.spec import ROBERTA_TOKENS, SPECIAL_TOKENS, TokenizerSpec
from propeller_data.tokens import BERT_TEMPLATE

_SENTENCEPIECE_STEPS = {"Replace", "NFKD", "StripAccents", "Lowercase", "Precompiled", "Strip"}
_SENTENCEPIECE_REPLACEMENTS = [("``", '"'), ("''", '"'), (" {2,}", " ")]


def read_pipeline(
    description: Description, kind: TokenizerClass, config: dict[str, Any], added: Added, place: Path
) -> TokenizerSpec:
    """Read a tokenizer.json. `config` is the tokenizer_config.json beside it, and `added` what that adds.

    One that spells out BERT's, upstream's or SentencePiece's rules gets those, which every export can write.
    """
    model = description["model"]
    added = added | {token["id"]: token for token in description["added_tokens"]}
    ends, template = read_row(description, place) or ({}, kind.template)
    if template is None:
        raise InputError(
            f"{place} adds no special tokens to a text, and ernie-pt's rows begin and end with one. "
            "Give it the post_processor that the model was trained with."
        )
    ids = _ids_of(model) | {token["content"]: index for index, token in added.items()}
    specials = _find_specials(ids, kind.specials | stated_specials(config) | ends, model, place)
    if _is_wordpiece(description):
        spec = dataclasses.replace(_wordpiece_spec(description), specials=specials, template=template)
        return append_added(spec, added, place)
    if template == BERT_TEMPLATE and _is_sentencepiece(description):
        return _sentencepiece_spec(description, specials, added, place)
    for role, token in specials.items():
        added.setdefault(ids[token], {"content": token, "lstrip": role == "mask"})
    return pipeline_spec(_as_its_class_runs_it(description, kind, config), specials, template, added, place)


def _ids_of(model: dict[str, Any]) -> dict[str, int]:
    vocab = model["vocab"]
    return vocab if isinstance(vocab, dict) else {piece: index for index, (piece, _) in enumerate(vocab)}


def _find_specials(
    ids: dict[str, int], stated: dict[str, str], model: dict[str, Any], place: Path
) -> dict[str, str]:
    """Take each special token that is stated, or else the entry with a usual spelling."""
    specials = {}
    if model.get("unk_token"):
        stated = stated | {"unk": model["unk_token"]}
    for role, usual in SPECIAL_TOKENS.items():
        choices = [stated[role]] if role in stated else [usual, ROBERTA_TOKENS[role], f"<{role}>"]
        if not (found := [token for token in choices if token in ids]):
            raise InputError(
                f"{place} has no {choices[0]}, and ernie-pt needs a {role} token. "
                f"If it has another name, give that as {role}_token in tokenizer_config.json."
            )
        specials[role] = found[0]
    return specials


def _as_its_class_runs_it(
    description: Description, kind: TokenizerClass, config: dict[str, Any]
) -> Description:
    """Replace the word splitter where transformers' class uses its own, whatever the file says."""
    splitter = description["pre_tokenizer"] or {}
    if kind.files == "merges" and splitter.get("type") == "ByteLevel":
        prefix_space = bool(config.get("add_prefix_space"))
        return description | {"pre_tokenizer": splitter | {"add_prefix_space": prefix_space}}
    if kind.files == "fairseq" and config.get("add_prefix_space", True):
        return description | {"pre_tokenizer": SENTENCEPIECE_SPLITTER}
    return description


def _normalizers(description: Description) -> dict[str, dict[str, Any]]:
    return {step["type"]: step for step in steps_of(description["normalizer"])}


def _is_ernie(description: Description) -> bool:
    pattern = {"Regex": ATOM_PATTERNS["Lowercase" in _normalizers(description)]}
    return (description["pre_tokenizer"] or {}).get("pattern") == pattern


def _is_wordpiece(description: Description) -> bool:
    """Tell whether a pipeline has exactly BERT's rules or upstream's."""
    steps = _normalizers(description)
    is_bert = list(steps) == ["BertNormalizer"] and steps["BertNormalizer"]["clean_text"]
    is_bert = is_bert and description["pre_tokenizer"] == {"type": "BertPreTokenizer"}
    longest = description["model"].get("max_input_chars_per_word")
    return longest == MAX_WORD_CHARACTERS and (is_bert or _is_ernie(description))


def _wordpiece_spec(description: Description) -> TokenizerSpec:
    model, steps = description["model"], _normalizers(description)
    upstreams = {"lowercase": "Lowercase" in steps, "strip_accents": False, "handle_chinese_chars": True}
    bert = steps.get("BertNormalizer", upstreams)
    settings = {
        "do_lower_case": bert["lowercase"],
        "strip_accents": bert["strip_accents"],
        "tokenize_chinese_chars": bert["handle_chinese_chars"],
    }
    return dataclasses.replace(
        wordpiece_spec(pieces_of(model["vocab"]), settings),
        rules="ernie" if _is_ernie(description) else "bert",
        wordpiece_prefix=model["continuing_subword_prefix"],
    )


def _is_sentencepiece(description: Description) -> bool:
    """Tell whether a pipeline is a unigram SentencePiece model, as transformers converts one."""
    model, steps = description["model"], steps_of(description["normalizer"])
    splitters = [step for step in steps_of(description["pre_tokenizer"]) if step["type"] != "WhitespaceSplit"]
    replaced = [(*step["pattern"].values(), step["content"]) for step in steps if step["type"] == "Replace"]
    names = {step["type"] for step in steps}
    return (
        model.get("unk_id") is not None
        and not model.get("byte_fallback")
        and names <= _SENTENCEPIECE_STEPS
        and ("NFKD" in names) == ("StripAccents" in names)
        and all(pair in _SENTENCEPIECE_REPLACEMENTS for pair in replaced)
        and [step["type"] for step in splitters] == ["Metaspace"]
        and splitters[0].get("prepend_scheme", "always") == "always"
        and splitters[0].get("add_prefix_space", True)
    )


def _sentencepiece_spec(
    description: Description, specials: dict[str, str], added: Added, place: Path
) -> TokenizerSpec:
    steps = _normalizers(description)
    return dataclasses.replace(
        sentencepiece_spec(_unigram_model(description["model"], steps, added), place, added, specials),
        lower="Lowercase" in steps,
        strip_accents="StripAccents" in steps,
        plain_quotes="``" in json.dumps(description["normalizer"]),
    )


def _unigram_model(model: dict[str, Any], steps: dict[str, Any], added: Added) -> bytes:
    """Rebuild the SentencePiece model that a unigram tokenizer.json was converted from."""
    proto = ModelProto()
    kinds = ModelProto.SentencePiece
    for index, (piece, score) in enumerate(model["vocab"]):
        kind = kinds.CONTROL if index in added else kinds.NORMAL
        proto.pieces.add(piece=piece, score=score, type=kinds.UNKNOWN if index == model["unk_id"] else kind)
    if "Precompiled" in steps:
        proto.normalizer_spec.precompiled_charsmap = base64.b64decode(
            steps["Precompiled"]["precompiled_charsmap"]
        )
    return proto.SerializeToString()

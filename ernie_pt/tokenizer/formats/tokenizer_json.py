"""Reads the tokenizer.json of the `tokenizers` library, which is all that newer transformers saves."""

import base64
import dataclasses
import json
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.algorithms.ernie import ATOM_PATTERNS
from ernie_pt.tokenizer.formats.vocab_files import (
    append_added,
    pieces_of,
    read_optional_json,
    sentencepiece_spec,
    wordpiece_spec,
)
from ernie_pt.tokenizer.spec import TokenizerSpec


def read_pipeline(path: Path, config: dict[str, Any]) -> TokenizerSpec:
    """Read a WordPiece or unigram tokenizer.json. `config` is the tokenizer_config.json beside it."""
    pipeline = read_optional_json(path)
    model, normalizer = pipeline["model"], pipeline["normalizer"] or {"normalizers": []}
    steps = {step["type"]: step for step in normalizer.get("normalizers", [normalizer])}
    added = {token["id"]: token for token in pipeline["added_tokens"]}
    if "unk_id" in model:
        spec = sentencepiece_spec(_unigram_model(model, steps, added), path, added)
        return dataclasses.replace(
            spec,
            lower="Lowercase" in steps,
            strip_accents="StripAccents" in steps,
            plain_quotes="``" in json.dumps(normalizer),
        )
    lower = "Lowercase" in steps
    is_ernie = (pipeline["pre_tokenizer"] or {}).get("pattern") == {"Regex": ATOM_PATTERNS[lower]}
    if "max_input_chars_per_word" not in model or not (is_ernie or list(steps) == ["BertNormalizer"]):
        raise InputError(f"{path}: only BERT's WordPiece and SentencePiece's unigram tokenizers can be read.")
    bert = steps.get(
        "BertNormalizer", {"lowercase": lower, "strip_accents": False, "handle_chinese_chars": True}
    )
    settings = {
        "do_lower_case": bert["lowercase"],
        "strip_accents": bert["strip_accents"],
        "tokenize_chinese_chars": bert["handle_chinese_chars"],
        "unk_token": model["unk_token"],
    }
    spec = dataclasses.replace(
        wordpiece_spec(pieces_of(model["vocab"]), config | settings),
        rules="ernie" if is_ernie else "bert",
        wordpiece_prefix=model["continuing_subword_prefix"],
    )
    return append_added(spec, added, path)


def _unigram_model(model: dict[str, Any], steps: dict[str, Any], added: dict[int, dict[str, Any]]) -> bytes:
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

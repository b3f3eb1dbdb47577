"""What every kind of config file shares: reading the JSON, and checking the values."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.model.config import ErnieConfig
from propeller_data.atomic import write_text

Settings = dict[str, Any]

SHAPE_KEYS = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
COMMON_KEYS = (
    *SHAPE_KEYS,
    "intermediate_size",
    "max_position_embeddings",
    "type_vocab_size",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "initializer_range",
)
"""Spelt alike in every layout."""

_MAX_BYTES = 16 << 20
_MAX_LAYERS = 1000


def read_settings(path: Path) -> Settings:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise InputError(f"{path}: a config file may have at most {_MAX_BYTES >> 20} MB.")
    try:
        settings = json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not a JSON file in UTF-8.") from None
    if not isinstance(settings, dict):
        raise InputError(f'{path}: expected a JSON object, such as {{"hidden_size": 768, ...}}.')
    return settings


def write_settings(path: Path, settings: Settings) -> None:
    write_text(path, json.dumps(settings, indent=2) + "\n")


def pick(settings: Settings, *keys: str) -> Settings:
    """Those of `keys` that are set."""
    return {key: settings[key] for key in keys if settings.get(key) is not None}


def make_config(values: Settings, required: tuple[str, ...] = SHAPE_KEYS) -> ErnieConfig:
    if missing := [key for key in required if key not in values]:
        raise InputError(f"it does not give {', '.join(missing)}.")
    config = ErnieConfig(**values)
    if config.num_hidden_layers > _MAX_LAYERS:
        raise InputError(f"num_hidden_layers is {config.num_hidden_layers}; the limit is {_MAX_LAYERS}.")
    return config


def require_value(settings: Settings, key: str, *allowed: Any) -> None:
    """Refuse a setting that asks for maths that the encoder lacks."""
    if settings.get(key) not in (None, *allowed):
        raise InputError(
            f"{key} is {settings[key]!r:.80}, which ernie-pt does not implement "
            f"(it supports {json.dumps(allowed[0])})."
        )


@contextmanager
def blame(place: Path) -> Iterator[None]:
    """Put `place` before the message of any mistake found in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None

"""Picks and checks the values of a config file of any layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.model.config import ErnieConfig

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

_MAX_LAYERS = 1000


def pick(settings: Settings, *keys: str) -> Settings:
    """Select those of `keys` that are set."""
    return {key: settings[key] for key in keys if settings.get(key) is not None}


def respelt(settings: Settings, keys: dict[str, str]) -> Settings:
    """Rename the settings that are in `keys`. A renamed one replaces any that already had its new name."""
    kept = {key: value for key, value in settings.items() if key not in keys}
    return kept | {new: settings[old] for old, new in keys.items() if old in settings}


def make_config(values: Settings, required: tuple[str, ...] = SHAPE_KEYS) -> ErnieConfig:
    """Build a config from a file's values, which must include `required`."""
    if missing := [key for key in required if key not in values]:
        raise InputError(f"it does not give {', '.join(missing)}.")
    config = ErnieConfig(**values)
    if config.num_hidden_layers > _MAX_LAYERS:
        raise InputError(f"num_hidden_layers is {config.num_hidden_layers}; the limit is {_MAX_LAYERS}.")
    return config


def whole_number(settings: Settings, key: str, default: int, lowest: int = 1) -> int:
    """Read a setting that is to be computed with."""
    value = settings.get(key, default)
    if type(value) is not int or value < lowest:
        raise InputError(f"{key} is {value!r:.80}, but must be a whole number, at least {lowest}.")
    return value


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

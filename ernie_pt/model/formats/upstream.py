"""Upstream ERNIE's folder, which is also our own: `ernie_config.json` and `saved_weights.pdparams`."""

from dataclasses import asdict, fields
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.model.config import STRUCTURE, ErnieConfig
from ernie_pt.model.formats.pickles import write_pdparams
from ernie_pt.model.settings import (
    COMMON_KEYS,
    SHAPE_KEYS,
    Settings,
    make_config,
    pick,
    require_value,
)
from ernie_pt.model.tensors import Weights
from propeller_data.json_file import write_json
from propeller_data.versions import refuse_newer

CONFIG_FILE = "ernie_config.json"
WEIGHTS_FILE = "saved_weights.pdparams"
OWN_KEY = "ernie_pt"
"""Holds what upstream cannot say. Upstream ignores the key."""

_FORMAT_VERSION = 2  # version 2 added `family`
_EPSILON = 1e-5
_KEYS = (
    *COMMON_KEYS,
    "intermediate_dropout_prob",
    "query_hidden_size_per_head",
    "value_hidden_size_per_head",
    "has_pooler",
)
_REQUIRED = (*SHAPE_KEYS, "max_position_embeddings", "type_vocab_size", "hidden_act")


def ernie_config(settings: Settings) -> ErnieConfig:
    """Build a config from the content of an `ernie_config.json`."""
    values = {"layer_norm_eps": _EPSILON, **pick(settings, *_KEYS), **upstream_only_values(settings)}
    return make_config(values, _REQUIRED)


def upstream_only_values(settings: Settings) -> Settings:
    """Collect the config values that come from keys which are not fields of `ErnieConfig`."""
    values = _own_values(settings)
    values |= pick(settings, "rel_pos_size")
    require_value(settings, "emb_size", values.get("embedding_size") or settings.get("hidden_size"))
    if settings.get("sent_type_vocab_size"):
        values["type_vocab_size"] = settings["sent_type_vocab_size"]
    return values


def _own_values(settings: Settings) -> Settings:
    if OWN_KEY not in settings:
        return {}
    own = dict(settings[OWN_KEY]) if isinstance(settings[OWN_KEY], dict) else {}
    version = own.pop("format_version", None)
    if type(version) is not int:
        raise InputError(f"{OWN_KEY} must be an object with a format_version.")
    refuse_newer("it", version, _FORMAT_VERSION)
    if unknown := sorted(own.keys() - {field.name for field in fields(ErnieConfig)}):
        raise InputError(f"{OWN_KEY} has the unknown key {unknown[0]!r}. Correct it, or upgrade ernie-pt.")
    return own


def obstacle(config: ErnieConfig) -> str | None:
    """Name a thing in the model that upstream's code lacks and that no surgery can remove."""
    for key in (*STRUCTURE, "rel_pos_buckets"):
        if key != "rel_pos_size" and getattr(config, key) != getattr(ErnieConfig, key):
            return config.describe(key)
    return None


def as_upstream_reads(config: ErnieConfig) -> ErnieConfig:
    """Describe the model that upstream's code builds from the file that `write_ernie` writes."""
    return ernie_config(_upstream_settings(config))


def _upstream_settings(config: ErnieConfig) -> Settings:
    settings = pick(asdict(config), *_KEYS) | {"hidden_act": config.hidden_act.removesuffix("_tanh")}
    if config.rel_pos_size and config.rel_pos_buckets == "ernie":
        settings |= {"rel_pos_size": config.rel_pos_size, "max_seq_len": config.max_position_embeddings}
    return settings


def config_settings(config: ErnieConfig) -> Settings:
    """Give the content of a config's `ernie_config.json`."""
    settings, understood = _upstream_settings(config), asdict(as_upstream_reads(config))
    if config.embedding_size:
        # Upstream stops at this key; without it, it would silently keep random tables.
        settings["emb_size"] = config.embedding_size
    own = {key: value for key, value in asdict(config).items() if value != understood[key]}
    return settings | {OWN_KEY: {"format_version": _FORMAT_VERSION, **own}}


def write_ernie(folder: Path, config: ErnieConfig, weights: Weights) -> None:
    """Write the config and the weights, each atomically, into a new or an existing folder."""
    folder.mkdir(parents=True, exist_ok=True)
    write_pdparams(folder / WEIGHTS_FILE, weights)
    write_json(folder / CONFIG_FILE, config_settings(config))

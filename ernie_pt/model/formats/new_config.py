"""The shape of a model that is yet to be trained, from a JSON file."""

import math
from dataclasses import asdict, fields, replace
from pathlib import Path

from ernie_pt.errors import InputError, did_you_mean
from ernie_pt.model.config import STRUCTURE, ErnieConfig
from ernie_pt.model.families.table import require_known_family
from ernie_pt.model.formats import upstream
from ernie_pt.model.formats.config_json import parse_config
from ernie_pt.model.settings import COMMON_KEYS, Settings, blame, make_config, pick
from ernie_pt.model.tensors import all_shapes
from propeller_data.json_file import read_json_object

_FIELDS = [field.name for field in fields(ErnieConfig)]
_UPSTREAM_KEYS = (
    upstream.OWN_KEY,
    "sent_type_vocab_size",
    "emb_size",
    "max_seq_len",
    "return_additional_info",
)
_SET_BY_MODEL_TYPE = (*STRUCTURE, "share_layers", "causal")
_NEAR_MISSES = [
    *COMMON_KEYS,
    "layer_norm_eps",
    "pad_token_id",
    "embedding_size",
    "share_layers",
    "pre_norm",
    "causal",
]
"""The fields whose misspellings no peer uses as keys of its own, as one does `pool_act`."""
_MAX_PARAMETERS = 20 * 10**9


def read_new_config(path: Path, vocab_size: int) -> ErnieConfig:
    """Read `ErnieConfig`'s fields, or upstream's or Hugging Face's config. `vocab_size` is a default."""
    settings = {"vocab_size": vocab_size} | read_json_object(Path(path))
    if "directionality" in settings:  # Google's bert_config.json, which names no model_type
        settings.setdefault("model_type", "bert")
    with blame(path):
        _check_spelling(settings)
        if "model_type" in settings:
            config = replace(parse_config(settings, "hf")[0], in_order_label=1)
            kept = asdict(config) | {"embedding_size": config.table_width == settings.get("embedding_size")}
            if lost := [key for key in _SET_BY_MODEL_TYPE if settings.get(key) and not kept[key]]:
                raise InputError(f"{lost[0]} has no meaning beside model_type. Remove one of them.")
        else:
            if "sent_type_vocab_size" in settings:  # upstream's ERNIE 2.0 sizes a table that it never builds
                settings.pop("task_type_vocab_size", None)
            config = make_config(pick(settings, *_FIELDS) | upstream.upstream_only_values(settings))
        require_known_family(config.family)
        count = sum(map(math.prod, all_shapes(config).values()))
        if count > _MAX_PARAMETERS:
            raise InputError(f"this model has {count:,} parameters; the limit is {_MAX_PARAMETERS:,}.")
    return config


def _check_spelling(settings: Settings) -> None:
    # Hugging Face's files carry many keys that say nothing about the maths, so only near misses count there.
    foreign = "model_type" in settings
    for key in settings:
        if key in _FIELDS or key in _UPSTREAM_KEYS:
            continue
        otherwise = "" if foreign else f"Known: {', '.join(_FIELDS)}."
        known = _NEAR_MISSES if foreign else _FIELDS
        if hint := did_you_mean(key, known, otherwise, cutoff=0.85 if foreign else 0.6):
            raise InputError(f"there is no setting {key!r:.80}. {hint}")

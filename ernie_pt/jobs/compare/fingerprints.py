"""Hashes of all that a score depends on. They cover contents and never paths, so files may move."""

import hashlib
import json
from dataclasses import fields
from typing import Any

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import HEADS, encoder_shapes
from ernie_pt.tasks.given.rows import Data, Rows
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.shards.shard import file_checksum
from propeller_data.shards.shard_set import open_corpus

_NOT_IN_THE_ENCODER = ("family", "in_order_label", "head_norm_eps")
_LATER_SETTINGS = (
    "class_weights",
    "dev_ratio",
    "dev_seed",
)  # hashed only if set, so stored scores stay valid


def of_values(values: Any) -> str:
    """Hash JSON values, among which there may be bytes."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=bytes.hex).encode()).hexdigest()[:16]


def of_settings(settings: dict[str, Any]) -> str:
    """Hash named settings, in which 3 and 3.0 are the same."""
    return of_values(
        {name: float(value) if type(value) is int else value for name, value in settings.items()}
    )


def of_config(config: ErnieConfig) -> str:
    settings = _set_fields(config) | {"intermediate_size": config.ffn_width}
    return of_settings({name: value for name, value in settings.items() if name not in _NOT_IN_THE_ENCODER})


def of_model(stored: StoredModel) -> str:
    """Hash the config, and the tensors that fine-tuning reads."""
    digest = hashlib.sha256(of_config(stored.config).encode())
    for name in sorted(stored.weights.keys() & {*encoder_shapes(stored.config), *HEADS["pooler"]}):
        digest.update(np.ascontiguousarray(stored.weights[name]).data)
    return digest.hexdigest()[:16]


def of_tokenizer(tokenizer: ErnieTokenizer) -> str:
    """Hash the vocabulary together with its rules, which `tokenizer.fingerprint` leaves out."""
    return of_values(_set_fields(tokenizer.spec))


def of_task(entry: TaskEntry) -> str:
    """Hash a task's settings and files. Its rates and epochs are left to each run's own settings."""
    files = (entry.train, entry.dev.values(), entry.soft_labels)
    checksums = [[_checksum(data) for data in each] for each in files]
    later = [{name: value} for name in _LATER_SETTINGS if (value := getattr(entry, name))]
    if gives_vectors(entry.task):
        later.append(
            {"passages": entry.passages and _checksum(entry.passages), **_set_fields(entry.contrast)}
        )
    return of_values([_set_fields(entry.task), entry.dropout, entry.kd_loss, checksums, *later])


def _checksum(data: Data) -> Any:
    if isinstance(data, Rows):
        return data.checksum()
    return open_corpus(data).fingerprint if data.is_dir() else file_checksum(data)


def _set_fields(record: Any) -> dict[str, Any]:
    """List the fields that differ from their defaults, so that a field added later changes no hash."""
    values = {each.name: (getattr(record, each.name), each.default) for each in fields(record)}
    return {name: value for name, (value, default) in values.items() if value != default}

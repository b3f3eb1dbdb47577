"""Finds the task head in a fine-tuned model of transformers or PaddleNLP."""

from typing import get_args

from ernie_pt.errors import InputError
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.families.base import Family
from ernie_pt.model.families.dialect import Peer
from ernie_pt.model.formats.task_heads import HeadUse, PublishedHead
from ernie_pt.model.formats.tensor_files import as_float32
from ernie_pt.model.settings import Settings
from ernie_pt.model.tensors import CLASSIFIER, Tensors

_BUFFERS = ("position_ids", "token_type_ids")


def take_head(
    tensors: Tensors, settings: Settings, config: ErnieConfig, family: Family, peer: Peer
) -> tuple[PublishedHead | None, str]:
    """Move the head out of the tensors that the encoder left, and say in a sentence what stays unread.

    A head that cannot be read is no error, since the encoder is of use without it.
    """
    classes, stated = family.dialects[peer].classes, settings.get("architectures")
    architecture = stated[0] if isinstance(stated, list) and stated else settings.get("init_class")
    use = next((use for use in get_args(HeadUse) if use in classes and classes[use] == architecture), None)
    try:
        head = _take(tensors, settings, config, family, peer, use) if use else None
    except InputError as error:
        return None, f"The head of its {architecture} cannot be read: {error}"
    if not (unread := [name for name in tensors if not name.endswith(_BUFFERS)]):
        return head, ""
    owner = f"its class {architecture!r:.80}" if architecture else "a config without architectures"
    return head, f"With {owner}, ernie-pt does not read {len(unread)} tensors, such as {min(unread)!r:.100}."


def _take(
    tensors: Tensors, settings: Settings, config: ErnieConfig, family: Family, peer: Peer, use: HeadUse
) -> PublishedHead:
    names = family.dialects[peer].task_names(use)
    weight_name, bias_name = names[CLASSIFIER.weight], names[CLASSIFIER.bias]
    for name in (weight_name, bias_name):
        if name not in tensors:
            raise InputError(f"the tensor {name} is missing.")
    weight, bias = as_float32(weight_name, tensors[weight_name]), as_float32(bias_name, tensors[bias_name])
    weight = weight.T if family.transposes(CLASSIFIER.weight, peer) else weight
    if bias.ndim != 1 or weight.shape != (config.hidden_size, len(bias)):
        raise InputError(f"{weight_name} has shape {list(tensors[weight_name].shape)}, which does not fit.")
    labels = _labels(settings, len(bias))
    del tensors[weight_name], tensors[bias_name]
    return PublishedHead(use, labels, weight, bias, settings)


def _labels(settings: Settings, count: int) -> tuple[str, ...]:
    """Name each output, as transformers does when the config names none."""
    names = settings.get("id2label") or {str(index): f"LABEL_{index}" for index in range(count)}
    if not isinstance(names, dict) or set(names) != set(map(str, range(count))):
        raise InputError(f"id2label in its config must name the outputs from 0 to {count - 1}.")
    return tuple(str(names[str(index)]) for index in range(count))

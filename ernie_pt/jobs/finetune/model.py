"""The model that a fine-tuning run starts from, the parts of it that train, and the folder that it leaves."""

import logging
import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.model.formats import StoredModel, write_ernie
from ernie_pt.model.formats.task_heads import TaskHead, head_shapes, write_heads
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.surgery import with_first_layers
from ernie_pt.model.tensors import HEADS, encoder_shapes
from ernie_pt.runs.state import RunState
from ernie_pt.tasks.heads import make_head
from ernie_pt.tasks.published import in_label_order
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import listing

logger = logging.getLogger(__name__)

_HEAD_DEVIATION = 0.02


def adapted(stored: StoredModel, options: FinetuneOptions) -> StoredModel:
    """Give the model the depth and the dropout that were asked for."""
    config, depth = stored.config, options.num_hidden_layers or stored.config.num_hidden_layers
    if config.causal:
        raise InputError(f"{options.from_pretrained} is a causal model, and task heads need a masked one.")
    if depth > config.num_hidden_layers:
        raise InputError(f"--num_hidden_layers is {depth}, but the model has {config.num_hidden_layers}.")
    stored = with_first_layers(stored, depth)
    if options.dropout is None:
        return stored
    return replace(stored, config=stored.config.with_dropout(options.dropout))


def earlier_heads(
    start: TrainedModel, entries: Sequence[TaskEntry], saved: RunState | None
) -> dict[str, TaskHead]:
    """Find the model's own heads by task. A published one has no name, and goes to each task of its type."""
    if not start.published_heads:
        return start.heads
    found = {}
    for task in (entry.task for entry in entries):
        head = start.published_heads.get(task.task_type)
        # A stopped run that began without this head keeps the labels that it had.
        if head and (not saved or saved.identity.get(f"task.{task.name}.labels") == list(head.labels)):
            found[task.name] = head
    if not found and not saved:
        logger.info("The model's own head is left out, as this run has no task of its type.")
    return found


def build_network(
    stored: StoredModel,
    entries: Sequence[TaskEntry],
    earlier: dict[str, TaskHead],
    options: FinetuneOptions,
    with_word_head: bool,
) -> MultiTaskModel:
    """Build the encoder with a head for each task: the one in `earlier` if it fits, or else a new one."""
    encoder = (ErnieModelForPretraining if with_word_head else ErnieModel).from_stored(stored, options.seed)
    heads, dropout = {}, {}
    for entry in entries:
        task, own = entry.task, earlier.get(entry.task.name)
        is_alike = own and own.task_type == task.task_type and bool(own.san) == bool(task.san_turns)
        head = in_label_order(own, task.labels) if own and is_alike else None
        if head:
            logger.info("%s goes on from the model's own head.", task.name)
        else:
            if own:
                logger.warning(
                    "%s gets a new head: the model's has another type, `enable_san` or labels (%s).",
                    *(task.name, listing(own.labels) if own.labels else own.task_type),
                )
            head = _new_head(task, stored.config.hidden_size, options)
        heads[task.name] = replace(head, settings=task.settings())
        dropout[task.name] = options.dropout_p if entry.dropout is None else entry.dropout
    if others := [name for name in earlier if name not in heads]:
        logger.info("The heads of %s are left out, as this run does not train them.", ", ".join(others))
    return MultiTaskModel(encoder, heads, dropout, options.answer_mem_drop_p)


def trained_parameters(
    network: MultiTaskModel, stored: StoredModel, freeze_encoder: bool
) -> dict[str, Tensor]:
    """Choose the parameters that train, by path. A frozen encoder includes its pooler, unless that is new."""
    body = [*encoder_shapes(stored.config), *HEADS["pooler"]]
    frozen = {f"encoder.{name}" for name in body if freeze_encoder and name in stored.weights}
    return {path: each for path, each in network.named_parameters() if path not in frozen}


def publish(folder: Path, network: MultiTaskModel, start: TrainedModel) -> None:
    """Write an ordinary model folder, with the heads beside it. A word head that did not train is kept."""
    start.tokenizer.save_pretrained(folder)
    write_ernie(folder, start.stored.config, start.stored.weights | network.encoder.weights())
    write_heads(folder, network.stored_heads())


def _new_head(task: Task, hidden_size: int, options: FinetuneOptions) -> TaskHead:
    random = np.random.default_rng([options.seed, zlib.crc32(task.name.encode())])
    outputs = len(type_of(task).output_names(task.labels))

    def start(name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
        if name.startswith("gru."):  # as PyTorch starts one
            return random.uniform(-1, 1, shape) / math.sqrt(hidden_size)
        deviation = _HEAD_DEVIATION * options.init_ratio
        return np.zeros(shape) if name.endswith("bias") else random.normal(0, deviation, shape)

    shapes = head_shapes(hidden_size, outputs, bool(task.san_turns))
    tensors = {name: start(name, shape).astype(np.float32) for name, shape in shapes.items()}
    return make_head(task.task_type, task.labels, task.settings(), **tensors)

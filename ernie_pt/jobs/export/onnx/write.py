"""Fills the folder of an ONNX export, and checks it by running it."""

import logging
import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.export.target import Request
from ernie_pt.jobs.use.chosen_task import own_task
from ernie_pt.jobs.use.engines import open_engine
from ernie_pt.jobs.use.engines.base import Engine
from ernie_pt.jobs.use.engines.onnx_engine import import_runtime
from ernie_pt.jobs.use.predict import read_to_score
from ernie_pt.model.formats import onnx_folder
from ernie_pt.model.formats.sentence_modules import write_modules
from ernie_pt.model.formats.task_heads import write_heads
from ernie_pt.text.formats.extras import import_extra

logger = logging.getLogger(__name__)

_MOST_FLOAT_ERROR = 1e-3
_DOUBTFUL_INT8_ERROR = 0.2


def write(folder: Path, request: Request) -> list[str]:
    """Write the graph with the tokenizer, and with a task's labels or the encoder's pooling."""
    import_runtime("ONNX")
    import_extra("onnx", "onnx", "ONNX")
    from ernie_pt.jobs.export.onnx import check, int8, network

    source, task = request.source, request.task_name
    outputs = _write_companions(folder, request)
    served = TrainedModel.open_to_run(folder)
    dev, heads = None, served.tasks
    if request.dev:
        if not heads or (not task and len(heads) > 1):
            raise InputError(f"--dev scores one task, and this export of {source.name} has {len(heads)}.")
        dev, head = read_to_score(served, request.dev)
        heads = {dev.task.name: head}

    def rewrite(in_int8: Collection[str]) -> Engine:
        network.build_graph(request.model, request.task, outputs, in_int8).save(
            folder / onnx_folder.GRAPH_FILE
        )
        return open_engine(served, heads)

    own = open_engine(source, {task: request.task} if task and request.task else {}, "fp32", fused_ops=False)
    expected = check.on_random_rows(source, own, outputs, task)

    def error() -> float:
        found = check.on_random_rows(served, open_engine(served, served.tasks), outputs, task)
        return check.relative_error(found, expected)

    exact, notes = rewrite(()), []
    if not (in_float := error()) <= _MOST_FLOAT_ERROR:
        raise InputError(
            f"The outputs of the ONNX graph differ from those of {source.name} by {in_float:.1e} of their "
            "size, so nothing was written. The weights may be too large for float32."
        )
    logger.info("On random rows, the float graph is off by %.1e of the outputs' size.", in_float)
    if request.int8:
        parts = int8.parts_of(request.model)
        if dev:
            notes = int8.quantise_within_a_point(parts, rewrite, exact, dev)
        else:
            rewrite(int8.matrices(parts))
        if not math.isfinite(in_int8 := error()):
            raise InputError(f"In int8 the outputs of {source.name} are not finite. Leave --int8 out.")
        logger.info("The int8 graph is off by %.1e.", in_int8)
        if in_int8 > _DOUBTFUL_INT8_ERROR and not dev:
            notes.append(
                f"int8 moves the outputs by {in_int8:.0%} of their size. Score the model before use."
            )
    logger.info("Inputs: %s. Outputs: %s.", ", ".join(onnx_folder.INPUTS), ", ".join(outputs))
    return notes


def _write_companions(folder: Path, request: Request) -> list[str]:
    """Write all but the graph, and name its outputs."""
    source, model, length = request.source, request.model, request.modules.max_seqlen
    if request.task:
        outputs = [onnx_folder.LOGITS]
        task, head = own_task(source, request.task_name, request.max_seqlen)
        write_heads(folder, {task.name: replace(head, settings=task.settings())})
    else:
        if request.logits and not model.has("MLM head"):
            raise InputError(f"{source.name} has no MLM head, so it has no logits. Leave out --logits.")
        optional = {onnx_folder.POOLED: model.has("pooler"), onnx_folder.WORD_LOGITS: request.logits}
        outputs = [onnx_folder.STATES, *(name for name, is_there in optional.items() if is_there)]
        write_modules(folder, request.modules, model.config.hidden_size)
        if source.embedding_tasks:
            write_heads(folder, source.embedding_tasks)
    request.tokenizer.save_pretrained(folder)
    onnx_folder.write_record(folder, model.config, outputs, length if source.example_settings else None)
    return outputs

"""Writes a model as a Paddle Inference program."""

import logging
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.export.target import Request
from propeller_data.json_file import write_json

logger = logging.getLogger(__name__)


def write(folder: Path, request: Request) -> list[str]:
    """Write the traced program, the tokenizer and a task's labels. The program is exact, so has no notes."""
    model, task = request.model, request.task
    if request.logits and not model.has("MLM head"):
        raise InputError(f"{model.folder} has no MLM head, so it has no logits. Leave out --logits.")
    from ernie_pt.model.nn.traced import INPUTS, write_inference  # the other targets need no Paddle

    outputs = write_inference(folder, model, request.logits, task)
    if task:
        write_json(folder / "labels.json", {"task_type": task.task_type, "labels": task.output_names})
    request.tokenizer.save_pretrained(folder)
    logger.info("Inputs: %s. Outputs, in order: %s.", ", ".join(INPUTS), ", ".join(outputs))
    return []

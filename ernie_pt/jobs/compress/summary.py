"""The teacher, the student and its int8 export side by side, at the end of a run."""

import logging
import math
import time
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.budget import quietly
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.compress.held_out import main_score
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.jobs.compress.planner import Planner
from ernie_pt.jobs.compress.student import without_pretraining_heads
from ernie_pt.jobs.export.job import ExportOptions, export
from ernie_pt.jobs.export.onnx.int8 import MOST_POINTS_LOST
from ernie_pt.jobs.use.engines import open_engine
from ernie_pt.model.formats.onnx_folder import GRAPH_FILE, is_onnx_folder
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.runs.written import INT8_FOLDER
from ernie_pt.tasks.task import Task
from ernie_pt.train.loop import Result
from propeller_data.atomic import remove

logger = logging.getLogger(__name__)

_LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Measured:
    """One model on the held-out examples."""

    name: str
    """The folder or the Hugging Face name that loads it."""
    score: float | None
    """None if the examples leave it undefined."""
    megabytes: float
    examples_per_s: float
    """From texts to predictions, in one process."""


@dataclass(frozen=True)
class CompressResult(Result):
    metric: str = ""
    models: dict[str, Measured] = field(default_factory=dict)
    """`teacher`, `student` and `int8`, measured by the first process once the run has finished."""

    def table(self) -> str:
        teacher, width = self.models["teacher"], max(len(self.metric), 6) + 2
        lines = [f"{'':8}{self.metric:>{width}}{'kept':>8}{'MB':>9}{'examples/s':>12}{'speed-up':>10}"]
        for name, each in self.models.items():
            score = "-" if each.score is None else f"{each.score:.2f}"
            kept = f"{each.score / teacher.score:.1%}" if each.score is not None and teacher.score else "-"
            speeds = f"{each.examples_per_s:12,.0f}{each.examples_per_s / teacher.examples_per_s:10.1f}"
            lines.append(f"{name:8}{score:>{width}}{kept:>8}{each.megabytes:9.1f}{speeds}")
        return "\n".join(lines)


def check_export(options: CompressOptions) -> None:
    """Say before training if the int8 export cannot follow it."""
    out = options.save_dir / INT8_FOLDER
    if options.int8 and out.exists() and not is_onnx_folder(out):
        raise InputError(
            f"{out} is no ONNX export, and the run would replace it. Move it, or give --no_int8."
        )
    if options.int8 and not _has_onnx():
        logger.warning("There will be no int8 export without the [onnx] extra: pip install '.[onnx]'.")


def summarise(result: Result, planner: Planner) -> CompressResult:
    """Export the student, and measure it and its teacher as they are on the disk."""
    options, taught = planner.options, planner.taught
    planner.teacher.forget()
    folders = {"student": options.save_dir}
    if options.int8 and _has_onnx():
        folders["int8"] = options.save_dir / INT8_FOLDER
        remove(folders["int8"])
        export(ExportOptions(model=str(options.save_dir), format="onnx", int8=True, out=folders["int8"]))
    teacher = replace(taught.model, stored=without_pretraining_heads(taught.model.stored))
    models = {"teacher": _measure(planner, teacher, planner.task, taught.head)}
    for name, folder in folders.items():
        model = TrainedModel.open_to_run(folder)
        models[name] = _measure(planner, model, planner.student.task, model.tasks[planner.task.name])
    if "int8" in models and (models["student"].score or 0) - (models["int8"].score or 0) > MOST_POINTS_LOST:
        logger.warning(
            "int8 loses over a point. With --dev, ernie-pt export keeps sensitive layers in float."
        )
    with quietly():
        metric = planner.held_out.dataset(planner.task, taught.model.tokenizer).metric_names[0]
    metric += "" if planner.held_out.has_labels else " against the teacher"
    return CompressResult(**vars(result), metric=metric, models=models)


def _has_onnx() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime")))


def _measure(planner: Planner, model: TrainedModel, task: Task, head: TaskHead) -> Measured:
    """Score a model, and time it. The fastest pass counts, since the first also allocates."""
    options, heads = planner.options, {task.name: replace(head, settings=task.settings())}
    engine = open_engine(model, heads, None, options.fused_ops, options.threads)
    engine.warm_up(model.tokenizer.encode("a")[0])
    spent, fastest = 0.0, math.inf
    while spent < _LEAST_SECONDS * min(len(planner.held_out.examples) / 100, 1):
        began = time.perf_counter()
        with quietly():
            dataset = planner.held_out.dataset(task, model.tokenizer)
        predictions = engine.predict(dataset, shows_progress=True)
        spent, fastest = spent + (seconds := time.perf_counter() - began), min(fastest, seconds)
    planner.held_out.label_by(task, lambda: predictions)  # the teacher is measured first
    graph = Path(model.name) / GRAPH_FILE
    size = (
        graph.stat().st_size
        if is_onnx_folder(model.name)
        else sum(each.nbytes for each in model.stored.weights.values())
    )
    return Measured(
        model.name, main_score(dataset, predictions), size / 1e6, len(planner.held_out.examples) / fastest
    )

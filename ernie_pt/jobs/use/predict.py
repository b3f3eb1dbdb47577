"""One task of a fine-tuned model, run on a file: its predictions, or its scores against the labels."""

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from typing import IO, Any

from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import EvaluateOptions, PredictOptions
from ernie_pt.jobs.common.out_file import out_file, refuse_inputs
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.chosen_task import choose_task
from ernie_pt.jobs.use.engines import open_engine
from ernie_pt.jobs.use.engines.base import Engine
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.tasks.dataset import Dataset, long_examples_note, make_features, read_dataset
from ernie_pt.tasks.embedding.passages import Passages
from ernie_pt.tasks.embedding.search import ready_to_score
from ernie_pt.tasks.features import FeatureMaker, in_chunks
from ernie_pt.tasks.given.rows import Rows, file_or_rows, source_of
from ernie_pt.tasks.metrics import metric_key
from ernie_pt.tasks.output import glue_table, json_lines
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.published import has_columns, in_label_order
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.showing import counted, log_reading
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Prediction
from ernie_pt.tasks.types.embedding import Sides
from ernie_pt.tasks.types.label_sets import SPACE
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Source, listing

logger = logging.getLogger(__name__)

_TOKENS_WORTH_FUSING = 20_000
_FOR_PUBLISHED = (
    "For a published model, evaluate takes the columns from --text_columns and --label_column, "
    "and the meaning of numbered labels from --labels."
)


@with_threads
def predict(options: PredictOptions) -> list[Prediction]:
    """Predict each example, in the file's order. The predictions are also written to `out`, if it is set."""
    return [prediction for chunk in stream_predictions(options) for prediction in chunk]


def stream_predictions(options: PredictOptions, file: IO[bytes] | None = None) -> Iterator[list[Prediction]]:
    """Yield the predictions a chunk at a time, and write each to `out`, or else to `file`.

    The whole input is checked first, so a fault in it shows before anything is written.
    """
    model = TrainedModel.open_to_run(options.model)
    source = source_of(file_or_rows(options.file), options.encoding)
    if options.out:
        refuse_inputs(options.out, [options.model, None if isinstance(source, Rows) else source.path])
    task, head = _as_asked(model, source, options)
    reading = Reading(source, task, False, needs_id=bool(options.id), whole_lines=options.lines)
    for _ in reading.checked():
        pass
    with ExitStack() as stack:
        if options.out:
            file = stack.enter_context(out_file(options.out))
        chunks = stack.enter_context(closing(_predictions(model, task, head, reading, options)))
        for number, predictions in enumerate(chunks):
            if file:
                file.write(_as_text(task, predictions, options, is_first=not number).encode())
            yield predictions
    if options.out:
        logger.info("Wrote %s", options.out)


def _as_asked(model: TrainedModel, source: Source, options: PredictOptions) -> tuple[Task, TaskHead]:
    """Choose the task, which reads the file as the options say."""
    task, head = choose_task(
        model,
        options.task,
        source,
        labelled=False,
        max_seqlen=options.max_seqlen,
        text=options.text,
        id=options.id,
        columns=tuple(options.columns),
        cut=options.cut,
        may_abstain=options.may_abstain,
    )
    is_plain = options.lines or (source.suffix == ".txt" and not (options.text or task.columns))
    if head.use == "vectors" and is_plain and not has_columns(source, task, labelled=False):
        raise InputError(
            f"{task.name} predicts the cosine of the columns {listing(task.text)}, which {source.name} "
            "lacks. For each text's vector, use ernie-pt encode."
        )
    if options.lines and (len(task.text) > 1 or options.id):
        raise InputError(f"--lines gives one text and no id, but {task.name} needs more. Give it a table.")
    if options.cut and head.use != "tagging":
        raise InputError(f"--cut is for taggers, and {task.name} is a {task.task_type} task.")
    return task, head


def _predictions(
    model: TrainedModel, task: Task, head: TaskHead, reading: Reading, options: PredictOptions
) -> Generator[list[Prediction], None, None]:
    maker = FeatureMaker(task, model.tokenizer, training=False)
    chunks = (
        Dataset(task, examples, PackedFeatures(make_features(examples, maker)), labelled=False)
        for examples in in_chunks(reading)
    )
    first = next(chunks)
    logger.info("%s: %s.", reading.name, counted(reading.count))
    shown = next(iter(first.features), None)
    log_reading(reading, first.examples[shown.example if shown else 0], shown, maker)
    tokens = first.features.token_counts().sum() * reading.count / len(first.examples)
    engine, too_long = _engine(model, {task.name: head}, options, tokens), 0
    with tqdm(total=reading.count, unit=" examples", disable=None, leave=False, delay=2) as bar:
        for dataset in chain([first], chunks):
            predictions = engine.predict(dataset, shows_progress=len(first.examples) == reading.count)
            too_long += dataset.features.count_cut_examples()
            bar.update(len(predictions))
            yield predictions
    if too_long:
        logger.info("%s: %s.", reading.name, long_examples_note(task, too_long))


def _as_text(task: Task, predictions: list[Prediction], options: PredictOptions, is_first: bool) -> str:
    """Format the predictions as `format` says, or else as the name of `out` suggests."""
    by_name = "tsv" if options.out and options.out.suffix.lower() == ".tsv" else "jsonl"
    if (options.format or by_name) == "tsv":
        kind = type_of(task)
        separator = {"": kind.list_separator, SPACE: " "}.get(task.separator, task.separator)
        return glue_table(predictions, kind.answer_key, is_first, separator)
    return json_lines(predictions)


def read_to_score(model: TrainedModel, options: EvaluateOptions) -> tuple[Dataset, TaskHead]:
    """Read the labelled file of `options`, and find the head that it scores."""
    source = source_of(file_or_rows(options.file or ""), options.encoding)
    task, head = _to_score(model, source, options)
    try:
        dataset = read_dataset(source, task, model.tokenizer, labelled=True)
    except InputError as error:
        if not model.published_heads:
            raise
        raise InputError(f"{error} {_FOR_PUBLISHED}") from None
    passages = None
    if options.passages:
        if not isinstance(dataset.examples[0].label, Sides):
            raise InputError(
                f"--passages is for the queries of an embedding task, and {source.name} has none."
            )
        passages = Passages.read(file_or_rows(options.passages), task, options.encoding)
    return ready_to_score(dataset, passages, model.tokenizer), head


def evaluate_task(model: TrainedModel, options: EvaluateOptions) -> dict[str, Any]:
    """Score a labelled file, under the names that a run uses. A score that is undefined is left out."""
    dataset, head = read_to_score(model, options)
    task = dataset.task
    engine = _engine(model, {task.name: head}, options, dataset.features.token_counts().sum())
    predictions, result = engine.predict(dataset, shows_progress=True), {}
    for name, value in dataset.score(predictions).items():
        if math.isfinite(value):
            result[metric_key(task.name, name)] = value
        else:
            logger.warning("%s is undefined here: the labels or the predictions are all the same.", name)
    dataset.warn_if_constant(predictions, model.name)
    details = type_of(task).details(task, dataset.examples, predictions)
    return result | {"examples": len(dataset.examples)} | details


def _to_score(model: TrainedModel, source: Source, options: EvaluateOptions) -> tuple[Task, TaskHead]:
    """Choose the task, which reads the labelled file as the options say."""
    task, head = choose_task(
        model,
        options.task,
        source,
        labelled=True,
        max_seqlen=options.max_seqlen,
        text=options.text_columns,
        label=options.label_column,
        may_abstain=options.may_abstain,
    )
    if not options.labels:
        return task, head
    ordered = in_label_order(head, options.labels) if type_of(task).has_classes else None
    if not ordered:
        raise InputError(f"--labels must list each label of {task.name} once: {listing(head.labels)}.")
    return replace(task, labels=ordered.labels, numbered_labels=True), ordered


def _engine(
    model: TrainedModel, heads: dict[str, TaskHead], options: PredictOptions | EvaluateOptions, tokens: float
) -> Engine:
    """Check the fused operators only for much input, or for bf16, which a CPU has only in them."""
    is_worth_it = tokens > _TOKENS_WORTH_FUSING or options.precision == "bf16"
    return open_engine(model, heads, options.precision, options.fused_ops and is_worth_it)

"""Fine-tuning: one stage over a stream that mixes the tasks."""

import logging
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.finetune import embedding
from ernie_pt.jobs.finetune import model as finetune_model
from ernie_pt.jobs.finetune.baseline import log_baseline
from ernie_pt.jobs.finetune.data import TaskData, load_task
from ernie_pt.jobs.finetune.masked_words import MaskedWords
from ernie_pt.jobs.finetune.options import LONGEST_DEFAULT_ROW, FinetuneOptions, TaskFileOptions
from ernie_pt.jobs.finetune.scores import OVERALL, write_predictions
from ernie_pt.jobs.finetune.stage import plan_stage
from ernie_pt.jobs.language.starting_model import weights_fingerprint
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.model.formats.task_heads import TASKS_FILE
from ernie_pt.runs.folder import BEST_FOLDER
from ernie_pt.runs.identity import Identity, of_options, section
from ernie_pt.runs.options import FREE_ON_RESUME
from ernie_pt.tasks.given.tasks import file_or_tasks
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.types.table import TYPES, type_of
from ernie_pt.train.loop import Result, train
from ernie_pt.train.resume import find_start
from ernie_pt.train.stage import Run
from propeller_data.protocol import Stream

logger = logging.getLogger(__name__)

# Files may move, so the tasks' settings and the data's fingerprint stand in for the task file's options.
_FREE_ON_RESUME = FREE_ON_RESUME | {"epochs", "max_steps", "skip_damaged_shards"}
_FREE_ON_RESUME |= {each.name for each in fields(TaskFileOptions)}


@dataclass(frozen=True, kw_only=True)
class FinetuneRun(Run):
    data: list[TaskData]


@with_threads
def finetune(options: FinetuneOptions) -> Result:
    """Tune a model into `options.save_dir`, or resume the run that is there."""
    run = plan_run(options)
    result = train(run)
    if result.finished and run.share.rank == 0:
        with using(choose_operators(options.fused_ops, networks=[run.network])):
            for folder in (options.save_dir, options.save_dir / BEST_FOLDER):
                if (folder / TASKS_FILE).exists():
                    write_predictions(folder, run.data)
    return result


def plan_run(options: FinetuneOptions) -> FinetuneRun:
    """Read the tasks and the model, check the options against them, and lay out the run."""
    share, saved = find_start(options)
    given = file_or_tasks(options.tasks)
    entries = read_task_file(given, options.data_dir, options.train_datasets, options.test_datasets)
    start = _starting_model(options)
    earlier = finetune_model.earlier_heads(start, entries, saved) if options.keep_heads else {}
    positions = start.stored.config.max_position_embeddings
    length = start.row_length(options.max_seqlen or min(positions, LONGEST_DEFAULT_ROW))

    loaded: list[TaskData | MaskedWords] = []
    for entry in entries:
        entry = entry.with_lengths(length, options.max_answer_len)
        if entry.task.is_masked_words:
            loaded.append(MaskedWords(entry, start, options))
        else:
            loaded.append(load_task(entry, start.tokenizer, options, earlier.get(entry.task.name)))
    data = [each for each in loaded if isinstance(each, TaskData)]
    _refuse_idle_options(options, data)
    for each in data:
        log_baseline(each)
    tasks = [each.entry for each in data]
    _warn_of_unused_settings(options, entries)
    stage, network = plan_stage(options, start, earlier, loaded, share)
    steps, epoch_steps = stage.steps, round(stage.stream.steps_per_pass(share.global_batch))
    size = sum(int(each.size) for each in stage.parameters.values())
    logger.info(
        f"Run: {steps:,} steps, {epoch_steps:,} an epoch, of {share.global_batch} examples; "
        f"{size:,} parameters train; processes: {share.ranks}."
    )
    options = replace(
        options,
        max_seqlen=length,
        eval_steps=epoch_steps if options.eval_steps is None else options.eval_steps,
        save_steps=epoch_steps if options.save_steps is None else options.save_steps,
        best_metric=options.best_metric or (OVERALL if any(each.dev for each in data) else None),
    )
    return FinetuneRun(
        job="finetune",
        options=options,
        stages=[stage],
        share=share,
        network=network,
        identity=_identity(options, start, tasks, stage.stream),
        publish=lambda folder: finetune_model.publish(folder, network, start),
        inputs=_input_files(entries, loaded),
        data=data,
    )


def _starting_model(options: FinetuneOptions) -> TrainedModel:
    model = TrainedModel.open(options.from_pretrained, options.weights)
    folder, out = model.stored.folder and model.stored.folder.resolve(), options.save_dir.resolve()
    if folder in (out, out / BEST_FOLDER):
        raise InputError(f"This run would write over {options.from_pretrained}. Choose another --save_dir.")
    return replace(model, stored=finetune_model.adapted(model.stored, options))


def _input_files(entries: list[TaskEntry], loaded: list[TaskData | MaskedWords]) -> list[Path]:
    files = [path for each in loaded if isinstance(each, MaskedWords) for path in each.files]
    for entry in entries:
        named = (*entry.train, *entry.dev.values(), *entry.test.values(), *entry.soft_labels, entry.passages)
        files += [data for data in named if isinstance(data, Path)]
    return files


def _refuse_idle_options(options: FinetuneOptions, data: list[TaskData]) -> None:
    if not data:
        raise InputError(
            f"{options.tasks} has only masked words to train on. Use ernie-pt pretrain for that."
        )
    if options.adv_train and not any(type_of(each.entry.task).takes_smart for each in data):
        suited = [name for name, kind in TYPES.items() if kind.takes_smart]
        raise InputError(f"--adv_train is only for {', '.join(suited)}, and this run has no such task.")
    if options.mkd_opt and all(each.spans or each.train.features[0].soft_target is None for each in data):
        raise InputError("--mkd_opt is set, but no row has a softlabel and no task has `soft_labels`.")


def _warn_of_unused_settings(options: FinetuneOptions, entries: list[TaskEntry]) -> None:
    """Name each task's `lr` and `epochs` that the flags overrule. One run has one rate and one length."""
    for entry in entries:
        unused = []
        if entry.rates and options.lr not in entry.rates:
            rates = " or ".join(f"{rate:g}" for rate in entry.rates)
            unused.append((f"lr {rates}", f"--lr {options.lr:g}"))
        if entry.epochs and (options.max_steps or entry.epochs != options.epochs):
            length = (
                f"--max_steps {options.max_steps}" if options.max_steps else f"--epochs {options.epochs:g}"
            )
            unused.append((f"epochs {entry.epochs:g}", length))
        for setting, flag in unused:
            logger.warning(
                "%s has %s in the task file, which only ernie-pt compare follows. This run uses %s.",
                *(entry.task.name, setting, flag),
            )


def _identity(
    options: FinetuneOptions, start: TrainedModel, tasks: list[TaskEntry], stream: Stream
) -> Identity:
    identity = of_options(options, _FREE_ON_RESUME) | section("model", asdict(start.stored.config))
    for entry in tasks:
        own = {name: getattr(entry, name) for name in ("dropout", "kd_loss", "adv_loss", "class_weights")}
        own |= {name: getattr(entry.task, name) for name in ("task_type", "labels", "metrics", "threshold")}
        own["enable_san"] = bool(entry.task.san_turns)
        identity |= section(f"task.{entry.task.name}", own | embedding.identity_of(entry))
    return identity | {
        "option.max_seqlen": options.max_seqlen,
        "tasks": [entry.task.name for entry in tasks],
        "data": stream.fingerprint,
        "vocabulary": start.tokenizer.fingerprint,
        "starting_weights": weights_fingerprint(start.stored.weights),
    }

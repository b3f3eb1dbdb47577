"""A comparison: every model is fine-tuned on every task alone, with the same rates and seeds."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from statistics import fmean

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.compare import fingerprints
from ernie_pt.jobs.compare.models import Candidate, read_candidates
from ernie_pt.jobs.compare.options import SCORE_SETTINGS, CompareOptions
from ernie_pt.jobs.compare.result import Comparison, ModelScores, RunScore, TaskSummary
from ernie_pt.jobs.compare.store import Outcome, RunIdentity, Store
from ernie_pt.jobs.compare.summary import collapse_of, summarise_model
from ernie_pt.jobs.compare.tasks import read_entries, summarise_task
from ernie_pt.jobs.compare.tuning import tune
from ernie_pt.jobs.finetune.data import TaskData, load_task
from ernie_pt.jobs.finetune.options import LONGEST_DEFAULT_ROW, FinetuneOptions
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.runs.options import wanted_precision
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.printing import on_one_line
from ernie_pt.train.parallel.ranks import Ranks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Trial:
    """One run: a model, a task, a rate and a seed."""

    model: Candidate
    entry: TaskEntry
    options: FinetuneOptions
    identity: RunIdentity
    keep_in: Path | None

    @property
    def task(self) -> str:
        return self.entry.task.name

    @property
    def data_key(self) -> tuple[str, str]:
        """Trials that share this read the same features."""
        return self.task, self.model.tokenizer_fingerprint

    def __str__(self) -> str:
        return (
            f"{on_one_line(self.model.name)} on {self.task}, lr {self.options.lr:g}, seed {self.options.seed}"
        )


@with_threads
def compare(options: CompareOptions) -> Comparison:
    """Make the runs that `options.out` lacks, and sum up the scores."""
    if Ranks.from_launcher().count > 1:
        raise InputError("compare runs in one process. Start it without the launcher.")
    set_threads(options.threads)
    usual = options.for_finetuning()
    precision = choose_precision(wanted_precision(usual), options.fused_ops)
    entries, models = read_entries(usual, options.lr), read_candidates(options)
    _warn_of_unequal_dropout(models)
    positions = [model.config.max_position_embeddings for model in models]
    length = options.max_seqlen or min(*positions, LONGEST_DEFAULT_ROW)
    options = replace(options, max_seqlen=length, precision=precision.name)  # type: ignore[arg-type]

    store = Store(options.out)
    trials = _plan_trials(options, models, entries, store)
    pending = _pending(trials, store)
    data = _read_data(trials, pending)
    tasks = {entry.task.name: summarise_task(_any_data(data, entry.task.name)) for entry in entries}
    logger.info("Runs: %d, of which %d are left to do, at length %d.", len(trials), len(pending), length)
    if pending:
        store.create()
        _carry_out(pending, data, tasks, store, options, precision)

    rows: list[ModelScores] = []
    for model in models:
        runs = _stored_runs([trial for trial in trials if trial.model is model], tasks, store)
        rows.append(summarise_model(model.name, model.source is None, runs, tasks, rows[0] if rows else None))
    majorities = [task.majority for task in tasks.values() if task.majority is not None]
    majority = fmean(majorities) if len(majorities) == len(tasks) else None
    return Comparison(options.seeds, length, tasks, majority, rows)


def _warn_of_unequal_dropout(models: Sequence[Candidate]) -> None:
    rates = {(each.config.hidden_dropout_prob, each.config.attention_probs_dropout_prob) for each in models}
    if len(rates) > 1:
        logger.warning(
            "The models' dropout rates differ, and each keeps its own. --dropout sets one for all."
        )


def _plan_trials(
    options: CompareOptions, models: Sequence[Candidate], entries: Sequence[TaskEntry], store: Store
) -> list[_Trial]:
    """List every run, with those of one model together."""
    trials, tasks = [], [(entry, fingerprints.of_task(entry)) for entry in entries]
    for model, (entry, task_fingerprint) in product(models, tasks):
        files = {
            "model": model.fingerprint,
            "tokenizer": model.tokenizer_fingerprint,
            "task": task_fingerprint,
        }
        for rate, seed in product(entry.rates, options.seeds):
            own = options.for_finetuning(lr=rate, seed=seed, epochs=entry.epochs)
            identity = files | {name: getattr(own, name) for name in ("lr", "seed", *SCORE_SETTINGS)}
            if type_of(entry.task).head_use != "span":  # stored scores have the former default
                identity["max_answer_len"] = own.max_answer_len or entry.task.max_answer_len
            keep_in = store.model_folder(identity) if options.keep_models and model.source else None
            trials.append(_Trial(model, entry, own, identity, keep_in))
    return trials


def _pending(trials: Sequence[_Trial], store: Store) -> list[_Trial]:
    """Find the runs to make. Two names for the same weights share theirs."""
    found: dict[str, _Trial] = {}
    for trial in trials:
        outcome = store.read(trial.identity)
        if outcome is None or (trial.keep_in and outcome.score is not None and not trial.keep_in.exists()):
            found.setdefault(fingerprints.of_settings(trial.identity), trial)
    return list(found.values())


def _read_data(trials: Sequence[_Trial], pending: Sequence[_Trial]) -> dict[tuple[str, str], TaskData]:
    """Read a task once for each tokenizer that still has to train on it, or else once for its majority."""
    unfinished = {trial.task for trial in pending}
    finished = {trial.task: trial for trial in trials if trial.task not in unfinished}
    data = {}
    for trial in (*pending, *finished.values()):
        if trial.data_key not in data:
            length = trial.options.max_seqlen or LONGEST_DEFAULT_ROW
            entry = trial.entry.with_lengths(length, trial.options.max_answer_len)
            data[trial.data_key] = load_task(entry, trial.model.tokenizer, trial.options, None)
    return data


def _any_data(data: dict[tuple[str, str], TaskData], task: str) -> TaskData:
    return next(each for each in data.values() if each.entry.task.name == task)


def _carry_out(
    pending: Sequence[_Trial],
    data: dict[tuple[str, str], TaskData],
    tasks: dict[str, TaskSummary],
    store: Store,
    options: CompareOptions,
    precision: Precision,
) -> None:
    """Make the runs, and store each one's outcome before the next begins."""
    for model, own in groupby(enumerate(pending, 1), key=lambda each: each[1].model):
        start = model.open(options)
        for number, trial in own:
            began = time.monotonic()
            outcome = tune(start, data[trial.data_key], trial.options, precision, trial.keep_in)
            store.write(trial.identity, outcome, on_one_line(model.name), trial.task)
            said, seconds = _describe(outcome, tasks[trial.task]), time.monotonic() - began
            logger.info("%d/%d %s: %s (%.0f s)", number, len(pending), trial, said, seconds)
            if trial.keep_in and outcome.score is not None:
                logger.info("Its model is in %s.", trial.keep_in)


def _describe(outcome: Outcome, task: TaskSummary) -> str:
    parts = [] if outcome.score is None else [f"{task.metric} {outcome.score:.1f}"]
    if collapse := collapse_of(outcome, task.majority):
        parts.append(f"collapsed: {collapse}")
    return ", ".join(parts)


def _stored_runs(
    trials: Sequence[_Trial], tasks: dict[str, TaskSummary], store: Store
) -> dict[str, list[RunScore]]:
    """Read the scores of finished runs, by task."""
    runs: dict[str, list[RunScore]] = {task: [] for task in tasks}
    for trial in trials:
        if (outcome := store.read(trial.identity)) is None:
            raise InputError(f"The score of {trial} was deleted meanwhile. Run the same command again.")
        collapse = collapse_of(outcome, tasks[trial.task].majority)
        folder = str(trial.keep_in) if trial.keep_in and outcome.score is not None else None
        runs[trial.task].append(
            RunScore(trial.options.lr, trial.options.seed, outcome.score, collapse, folder)
        )
    return runs

"""Masked words as a side task of fine-tuning, on shards or on text that is built into some."""

import logging
from pathlib import Path

from filelock import FileLock

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.jobs.language.corpora import check_vocabulary
from ernie_pt.jobs.language.starting_model import check_fit
from ernie_pt.jobs.language.text_shards import build_once
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.tasks.given.rows import Data, Rows
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.training.stream import SideTask
from ernie_pt.train.evaluation import mean_terms
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.atomic import write_text
from propeller_data.options import ExampleOptions
from propeller_data.shards.shard_set import ShardSet, has_held_out, open_corpus
from propeller_data.streams.held_out import held_out_batches
from propeller_data.streams.pretraining import PretrainStream

logger = logging.getLogger(__name__)

_TEXT_SUFFIXES = {".json", ".jsonl", ".txt", ".csv", ".tsv", ".parquet", ".arrow"}
_EXAMPLES_SCORED, _BATCH_ROWS = 2000, 16


class MaskedWords:
    """The training stream and the dev shards of one masked-word task."""

    METRICS = ("acc", "loss")

    def __init__(self, entry: TaskEntry, model: TrainedModel, options: FinetuneOptions) -> None:
        self._model, self._options, self._space = model, options, model.tokenizer.token_space
        self._examples = ExampleOptions(max_seqlen=entry.task.max_seqlen, pair_task=entry.pair_task)
        self.files: list[Path] = []
        """What it has built in the run's folder."""
        self.has_pairs = entry.pair_task != "none"
        if entry.test:
            logger.warning("%s: masked words are scored on dev files only.", entry.task.name)
        try:
            check_fit(model.stored.config, model.tokenizer, self._examples)
            corpora = [self._open(path, held_out=False) for path in entry.train]
            stream = PretrainStream(corpora, self._examples, self._space, seed=options.seed)
        except InputError as error:
            raise InputError(str(error).replace("--pair_task ", "pair_task: ")) from None
        self.side_task = SideTask(stream, max(stream.examples_per_pass(), 1))
        self.dev = {name: self._open(path, held_out=True) for name, path in entry.dev.items()}

    def scores(self, objective: LanguageObjective, ranks: Ranks) -> dict[str, dict[str, float]]:
        """Score each dev set: the accuracy as a percentage, and the loss."""
        scores = {}
        for name, corpus in self.dev.items():
            batches = held_out_batches(
                corpus,
                self._examples,
                self._space,
                batch_rows=_BATCH_ROWS,
                max_examples=_EXAMPLES_SCORED,
                rank=ranks.rank,
                ranks=ranks.count,
            )
            if "mlm_loss" in (means := mean_terms(objective, batches, ranks, prefix="")):
                scores[name] = {"acc": 100 * means["mlm_accuracy"], "loss": means["mlm_loss"]}
        return scores

    def _open(self, data: Data, held_out: bool) -> ShardSet:
        """Open a folder of shards, or build a text file or rows into shards in the run's folder."""
        path = _saved(data, self._options.save_dir) if isinstance(data, Rows) else data
        if path.is_file() and _TEXT_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
            vocab, folder = str(self._model.stored.folder), self._options.save_dir
            shards = build_once([str(path)], folder, vocab, valid_ratio=0)
            self.files += [path, Path(shards)]
            return open_corpus(shards)
        skip = self._options.skip_damaged_shards
        corpus = open_corpus(path, "valid" if held_out and has_held_out(path) else "train", skip_damaged=skip)
        check_vocabulary(corpus, self._model.tokenizer, self._model.name)
        return corpus


def _saved(rows: Rows, folder: Path) -> Path:
    """Write the rows into the run's folder, once, so that a resumed run finds the same shards."""
    path = folder / f"text-{rows.checksum()}.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".shards.lock"):
        if not path.exists():
            write_text(path, rows.json_lines())
    return path

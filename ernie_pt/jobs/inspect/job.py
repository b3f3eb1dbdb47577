"""Verifies shards, counts what they hold, and draws examples from them."""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from numpy.typing import NDArray
from tqdm import tqdm

from ernie_pt.errors import InputError, require_range
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.inspect.examples import pretraining_example
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.batch import NO_PAIR
from propeller_data.examples.suitability import check_ids, few_pairs_message, usable_documents
from propeller_data.options import ExampleOptions, in_effect
from propeller_data.protocol import Share
from propeller_data.shards.passage import DOCUMENT, SENTENCE, UNIT, Passage
from propeller_data.shards.shard_set import ShardSet, Split, has_held_out, open_corpus
from propeller_data.streams.pretraining import PretrainStream

logger = logging.getLogger(__name__)
_LENGTHS = {"document_tokens": DOCUMENT, "sentence_tokens": SENTENCE, "unit_tokens": UNIT}
_MEASURED_ROWS = 2048
_LISTED_FAULTS = 20


@dataclass(kw_only=True)
class InspectOptions(ExampleOptions):
    data: tyro.conf.Positional[str]
    """A folder of shards, a shard or a glob; or a task file. With --step, a run's --save_dir."""
    vocab: str | None = None
    """The vocabulary of upstream's shards; a built folder has its own. For a task file, the model."""
    examples: int = 3
    """How many examples to show."""
    seed: int = 0
    """With a run's seed and options, these are that run's first examples."""
    step: int | None = None
    """Print the batch of this step of a run, with the file and the place of each example."""
    data_dir: Path | None = None
    """The folder of the files of an MT-DNN task file. Default: that of the task file."""
    encoding: str | None = None
    """The encoding of a task's files, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    threads: int | None = None
    """CPU threads. Default: all the cores."""


@with_threads
def inspect(options: InspectOptions) -> dict[str, Any]:
    """Verify and describe shards, or read and describe the files of tasks, as plain JSON.

    Raise `InputError`, naming the shards, if any are damaged.
    """
    require_range(options, "examples", low=0, high=_MEASURED_ROWS)
    require_range(options, "step", low=1)
    if options.step is not None:
        from ernie_pt.jobs.inspect.step import inspect_step  # needs Paddle

        return inspect_step(Path(options.data), options.step)
    if isinstance(options.data, Mapping) or Path(options.data).suffix.lower() in (".yaml", ".yml"):
        from ernie_pt.jobs.inspect.tasks import inspect_tasks

        return inspect_tasks(options)
    splits: list[Split] = ["train", "valid"] if has_held_out(options.data) else ["train"]
    corpora = {split: open_corpus(options.data, split) for split in splits}
    tokenizer = _tokenizer(options, corpora["train"])
    report: dict[str, Any] = {"data": options.data, "splits": {}, "rows": None, "examples": []}
    faults: list[str] = []
    for split, corpus in corpora.items():
        report["splits"][split] = _survey(corpus, tokenizer, faults)
    if faults:
        raise InputError("\n".join([f"{len(faults)} shard(s) are damaged:", *faults[:_LISTED_FAULTS]]))
    if tokenizer is None:
        logger.info("Give --vocab to see the unknown rate and examples.")
        return report

    for corpus in corpora.values():
        check_ids(corpus, tokenizer.token_space)
    chosen = _workable(options, corpora["train"])
    stream = PretrainStream([corpora["train"]], chosen, tokenizer.token_space, seed=options.seed)
    with closing(stream.open(Share(_MEASURED_ROWS, _MEASURED_ROWS))) as steps:
        (batch,) = next(steps).batches
    labelled = int((batch.pair_labels != NO_PAIR).sum())
    template = tokenizer.token_space.template
    specials = template.single_specials - options.is_causal  # a causal row predicts its SEP too
    text_tokens = len(batch.token_ids) - _MEASURED_ROWS * specials - labelled * template.separators
    report["rows"] = {
        "per_pass": stream.examples_per_pass(),
        "max_seqlen": options.max_seqlen,
        "objective": options.objective,
        "pair_task": chosen.pair_task,
        "mean_length": float(batch.lengths.mean()),
        "target_share": len(batch.target_ids) / text_tokens,
        "labelled_share": labelled / _MEASURED_ROWS,
    }
    report["examples"] = [pretraining_example(batch, row, tokenizer) for row in range(options.examples)]
    return report


def _tokenizer(options: InspectOptions, corpus: ShardSet) -> ErnieTokenizer | None:
    source = options.vocab or corpus.vocab_folder
    if source is None:
        return None
    tokenizer = ErnieTokenizer.from_pretrained(source)
    if corpus.vocab_fingerprint not in (None, tokenizer.fingerprint):
        raise InputError(
            f"{options.data} was built with another vocabulary than the one in {source}. "
            "Give that one as --vocab; a built folder needs none."
        )
    return tokenizer


def _survey(corpus: ShardSet, tokenizer: ErnieTokenizer | None, faults: list[str]) -> dict[str, Any]:
    """Read every block. A damaged shard adds a line to `faults`."""
    histograms: dict[str, Counter[int]] = {name: Counter() for name in _LENGTHS}
    unknown = 0
    with tqdm(total=corpus.tokens, unit="token", unit_scale=True, leave=False, disable=None) as bar:
        for shard in corpus.shards:
            try:
                for block in range(len(shard.entry.blocks)):
                    text = Passage.of(shard.read_block(block))
                    for name, kind in _LENGTHS.items():
                        histograms[name].update(_by_power_of_two(np.diff(text.offsets(kind))))
                    if tokenizer is not None:
                        unknown += int((text.token_ids == tokenizer.unk_id).sum())
                    bar.update(len(text))
                shard.check_checksum()
            except InputError as error:
                faults.append(str(error))
    return {
        "shards": len(corpus.shards),
        "bytes": sum(shard.entry.size for shard in corpus.shards),
        **vars(corpus.counts),
        "pairable_share": corpus.counts.pairable_documents / corpus.documents,
        "unknown_rate": None if tokenizer is None else unknown / corpus.tokens,
        "histograms": {
            name: [
                {"from": 2**power // 2 + 1, "to": 2**power, "count": counts[power]}
                for power in range(min(counts, default=0), max(counts, default=-1) + 1)
            ]
            for name, counts in histograms.items()
        },
    }


def _by_power_of_two(lengths: NDArray[np.int64]) -> dict[int, int]:
    counts = np.bincount(np.frexp(lengths - 1)[1])
    return {power: count for power, count in enumerate(counts.tolist()) if count}


def _workable(options: InspectOptions, corpus: ShardSet) -> ExampleOptions:
    """Drop, with a warning, a pair task that the corpus cannot make, which training would refuse."""
    chosen = in_effect(options)
    if chosen.pair_task != "none" and not usable_documents(corpus.counts, chosen.pair_task):
        logger.warning("%s", few_pairs_message(corpus, chosen.pair_task))
        chosen.pair_task = "none"
    return chosen

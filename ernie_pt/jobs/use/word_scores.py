"""Scores a masked or causal language model on shards or on raw text."""

import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import paddle
from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import EvaluateOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.language.corpora import check_vocabulary
from ernie_pt.jobs.language.starting_model import check_fit
from ernie_pt.kernels.backend import choose_backend
from ernie_pt.model.init.weights import log_frequencies
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.prepare.build import BuildOptions, build_shards
from ernie_pt.prepare.corpus import ReadingOptions
from ernie_pt.train.evaluation import mean_terms
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.batch import Batch
from propeller_data.options import ExampleOptions, in_effect
from propeller_data.shards.shard_set import ShardSet, has_held_out, open_corpus
from propeller_data.streams.held_out import held_out_batches

logger = logging.getLogger(__name__)

_LARGEST_EXPONENT = 700  # a float holds no more


def evaluate_words(model: TrainedModel, options: EvaluateOptions) -> dict[str, float]:
    """Score the model's word head on the shards or the text of `options`."""
    if not model.stored.has("MLM head"):
        raise InputError(
            f"{model.name} has no word head, so there is nothing to score on plain text."
            f"{model.why_no_word_head()}"
        )
    examples = _example_options(model, options)
    with _corpus(model, options) as corpus:
        backend = choose_backend(options.precision, options.fused_ops, [model.network])
        with backend.inference():
            return _score(model, corpus, examples, options)


def _example_options(model: TrainedModel, options: EvaluateOptions) -> ExampleOptions:
    """Settle how rows are made: a flag wins over the run's setting, and that over the default."""
    causal = model.stored.config.causal
    flags = {name: getattr(options, name) for name in ("pair_task", "masking", "mask_rate")}
    flags = {name: value for name, value in flags.items() if value is not None}
    if causal and (needless := [name for name, value in flags.items() if value != "none"]):
        raise InputError(f"{model.name} is causal, and has no masks or pairs. Leave --{needless[0]} out.")
    settings = {"pair_task": "none", **model.example_settings, **flags}
    settings["max_seqlen"] = model.row_length(options.max_seqlen, ExampleOptions.max_seqlen)
    settings["objective"] = "causal" if causal else "mlm"
    examples = in_effect(ExampleOptions(**settings))
    if examples.pair_task != "none" and not (model.stored.has("pooler") and model.stored.has("pair head")):
        raise InputError(f"{model.name} has no pair head. Use --pair_task none.")
    check_fit(model.stored.config, model.tokenizer, examples)
    return examples


@contextmanager
def _corpus(model: TrainedModel, options: EvaluateOptions) -> Iterator[ShardSet]:
    if options.data_dir:
        held_out = has_held_out(options.data_dir)
        corpus = open_corpus(options.data_dir, "valid" if held_out else "train")
        check_vocabulary(corpus, model.tokenizer, model.name)
        logger.info("Scoring %s shards of %s.", "the held-out" if held_out else "all", options.data_dir)
        yield corpus
        return
    reading = {each.name: getattr(options, each.name) for each in fields(ReadingOptions)}
    with tempfile.TemporaryDirectory(prefix="ernie-pt-") as scratch:
        build = BuildOptions(
            inputs=options.text,
            vocab=str(model.stored.folder or model.name),
            out=Path(scratch),
            valid_ratio=0,
            keep_duplicates=True,
            **reading,
        )
        build_shards(build)
        yield open_corpus(scratch)


@paddle.no_grad()
def _score(
    model: TrainedModel, corpus: ShardSet, examples: ExampleOptions, options: EvaluateOptions
) -> dict[str, float]:
    objective = LanguageObjective(
        model.network,
        mask_id=model.tokenizer.mask_id,
        pairs=examples.pair_task != "none",
        log_frequencies=log_frequencies(corpus.token_counts, len(model.tokenizer)),
    )
    objective.eval()
    seen = {"examples": 0, "tokens": 0, "targets": 0}

    def counted(bar: tqdm) -> Iterator[Batch]:
        space, most = model.tokenizer.token_space, options.eval_examples or None
        for batch in held_out_batches(corpus, examples, space, batch_rows=options.bsz, max_examples=most):
            seen["examples"] += len(batch.lengths)
            seen["tokens"] += len(batch.token_ids)
            seen["targets"] += len(batch.target_ids)
            yield batch
            bar.update(int((batch.token_ids != space.sep_id).sum()) - len(batch.lengths))

    total = None if options.eval_examples else corpus.tokens
    with tqdm(total=total, unit=" tokens", unit_scale=True, disable=None, leave=False) as bar:
        scores = mean_terms(objective, counted(bar), Ranks())
    if not seen["targets"]:
        raise InputError("No token was chosen to be predicted. Give more text, or a higher --mask_rate.")
    if not all(map(math.isfinite, scores.values())):
        raise InputError(f"The loss of {model.name} is not finite, so its weights are damaged.")
    if examples.is_causal:
        scores["eval_perplexity"] = math.exp(min(scores["eval_mlm_loss"], _LARGEST_EXPONENT))
    return {**scores, **seen}

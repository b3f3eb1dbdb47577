"""The parts of a plan that pretraining and distillation share."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ernie_pt.jobs.language.corpora import Corpora, PrintingStream
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.language.starting_model import weights_fingerprint, word_classes
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats import StoredModel, write_ernie, write_pdparams
from ernie_pt.model.init.matching import has_segments
from ernie_pt.model.init.weights import log_frequencies
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.tensors import Weights
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.objectives.matching import Matching
from ernie_pt.runs.identity import Identity, of_options, section
from ernie_pt.runs.options import FREE_ON_RESUME
from ernie_pt.runs.state import RunState
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.options import in_effect
from propeller_data.protocol import Share, Stream
from propeller_data.streams.pretraining import PretrainStream

logger = logging.getLogger(__name__)

UPSTREAM_RATE, UPSTREAM_WARMUP, UPSTREAM_STEPS = 1e-4, 10_000, 1_000_000
_FULL_RATE_TOKENS = 2048
"""Rows times length in a step. A smaller step needs a lower rate; a larger one gains nothing from more."""
_FREE_ON_RESUME = FREE_ON_RESUME | {"max_steps", "epochs", "num_workers", "check", "run_config", "hparam"}
_FREE_ON_RESUME |= {"eval_data", "eval_examples", "recompute", "skip_damaged_shards", "budget_minutes"}
# Files may move, so their fingerprints stand in for these.
_FREE_ON_RESUME |= {
    "data_dir",
    "text",
    "vocab",
    "vocab_size",
    "from_pretrained",
    "weights",
    "model",
    "teacher",
}


@dataclass(frozen=True)
class Rate:
    """The peak learning rate of a run, and the steps in which it is reached."""

    peak: float
    warmup: int


def count_steps(options: PretrainOptions, stream: PretrainStream, share: Share) -> int:
    if options.epochs is None:
        return options.max_steps or UPSTREAM_STEPS
    return max(1, math.ceil(options.epochs * stream.examples_per_pass() / share.global_batch))


def choose_rate(
    options: PretrainOptions, config: ErnieConfig, steps: int, share: Share, saved: RunState | None
) -> Rate:
    """Fill in the rate and the warm-up where the options leave them out."""
    return Rate(
        _default_peak(options, config, share, saved) if options.lr is None else options.lr,
        _default_warmup(options, steps, saved) if options.warmup_steps is None else options.warmup_steps,
    )


def _default_warmup(options: PretrainOptions, steps: int, saved: RunState | None) -> int:
    """Give a loaded model upstream's warm-up, unless the run is shorter. A saved run keeps its own."""
    if not options.from_pretrained:
        return min(steps // 20, UPSTREAM_WARMUP)
    if saved:
        return saved.identity.get("default_warmup", UPSTREAM_WARMUP)
    if steps >= UPSTREAM_WARMUP or options.decay_tokens:
        return UPSTREAM_WARMUP
    logger.info(
        f"The run is shorter than upstream's warm-up of {UPSTREAM_WARMUP:,} steps, so it warms up for a "
        f"tenth of its length: {steps // 10:,} steps. --warmup_steps sets that."
    )
    return steps // 10


def _default_peak(
    options: PretrainOptions, config: ErnieConfig, share: Share, saved: RunState | None
) -> float:
    """Give a new model 2e-3 at `tiny`'s size, and less with width, depth and a small batch.

    A saved run keeps its own.
    """
    if options.from_pretrained:
        return UPSTREAM_RATE
    by_width = 0.256 / max(config.hidden_size, 128)
    if saved:
        return saved.identity.get("default_rate", by_width)  # a run that names none went by width alone
    by_batch = min(1, math.sqrt(share.global_batch * options.max_seqlen / _FULL_RATE_TOKENS))
    # At the rate for its width, a deeper model collapses to the word frequencies within a few steps.
    return by_width * min(1, 6 / config.num_hidden_layers) * by_batch


def loss_settings(
    options: PretrainOptions, tokenizer: ErnieTokenizer, corpora: Corpora, matching: ErnieConfig | None = None
) -> dict[str, Any]:
    """Give the keyword arguments of `LanguageObjective`, with side heads for a `matching` model."""
    pairs = in_effect(options).pair_task != "none"
    frequencies = log_frequencies(corpora.token_counts, len(tokenizer))
    side = matching and Matching(
        matching.hidden_size, word_classes(tokenizer), frequencies, not pairs, has_segments(matching)
    )
    return {
        "mask_id": tokenizer.mask_id,
        "pairs": pairs,
        "pair_weight": options.pair_weight,
        "pair_warmup_steps": options.pair_warmup_steps,
        "log_frequencies": frequencies,
        "matching": side,
    }


def with_check(stream: Stream, options: PretrainOptions) -> Stream:
    """Make the stream print batches, if --check asks for that."""
    return PrintingStream(stream, options.check) if options.check else stream


def announce(model: ErnieModelForPretraining, steps: int, share: Share) -> None:
    """Log the size of the model and of the run."""
    config, size = model.config, sum(int(parameter.size) for parameter in model.parameters())
    logger.info(f"Model: {config.num_hidden_layers} layers x {config.hidden_size}, {size:,} parameters.")
    logger.info(f"Run: {steps:,} steps of {share.global_batch} examples; processes: {share.ranks}.")


def run_identity(
    options: PretrainOptions,
    config: ErnieConfig,
    loaded: StoredModel | None,
    tokenizer: ErnieTokenizer,
    stream: Stream,
    rate: Rate,
) -> Identity:
    identity = of_options(options, _FREE_ON_RESUME) | section("model", asdict(config))
    if options.lr is None:
        identity["default_rate"] = rate.peak
    if options.warmup_steps is None and loaded:
        identity["default_warmup"] = rate.warmup
    return identity | {
        "data": stream.fingerprint,
        "vocabulary": tokenizer.fingerprint,
        "starting_weights": weights_fingerprint(loaded.weights) if loaded else "new",
    }


def still_random(objective: LanguageObjective, loaded: StoredModel | None) -> set[str]:
    """Name the tensors that a loaded model lacked and the run does not train, so that none is saved."""
    return set(objective.idle_tensors()) - loaded.weights.keys() if loaded else set()


def publish(
    folder: Path, config: ErnieConfig, weights: Weights, tokenizer: ErnieTokenizer, left_out: set[str]
) -> None:
    """Write the model folder of a run."""
    weights = {name: array for name, array in weights.items() if name not in left_out}
    tokenizer.save_pretrained(folder)
    write_ernie(folder, config, weights)
    write_pdparams(folder / "ckpt.bin", weights)  # the one file that an upstream run leaves

"""Pretraining: one stage of the language objective."""

import logging
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ernie_pt.jobs.language import starting_model as start
from ernie_pt.jobs.language.corpora import Corpora, PrintingStream
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.jobs.pretrain.recipe import MOST_PASSES_WITHOUT_DROPOUT, choose_recipe
from ernie_pt.model.config import PRESETS, ErnieConfig
from ernie_pt.model.formats import read_model, write_ernie, write_pdparams
from ernie_pt.model.init.weights import log_frequencies
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.surgery import with_small_tables
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.runs import checkpoints
from ernie_pt.runs.folder import plan_share, refuse_foreign_model
from ernie_pt.runs.options import FREE_ON_RESUME
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from ernie_pt.train.loop import Result, train
from ernie_pt.train.optim.schedule import make_schedule
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run, Stage
from propeller_data.options import in_effect
from propeller_data.protocol import Share
from propeller_data.streams.pretraining import PretrainStream

logger = logging.getLogger(__name__)

UPSTREAM_RATE, UPSTREAM_WARMUP, UPSTREAM_STEPS = 1e-4, 10_000, 1_000_000
_FREE_ON_RESUME = FREE_ON_RESUME | {"max_steps", "epochs", "num_workers", "check", "run_config", "hparam"}
_FREE_ON_RESUME |= {"eval_data", "eval_examples", "recompute", "skip_damaged_shards"}
# Files may move; their fingerprints stand in for these.
_FILE_OPTIONS = {"data_dir", "text", "vocab", "vocab_size", "from_pretrained", "weights", "model"}
_DEFAULT_RATE = "the default rate"


def pretrain(options: PretrainOptions) -> Result:
    """Train a model into `options.save_dir`, or resume the run that is there."""
    return train(plan_run(options), options)


def plan_run(options: PretrainOptions) -> Run:
    refuse_foreign_model(options.save_dir)
    ranks = Ranks.from_launcher()
    share = plan_share(options, ranks.rank, ranks.count)
    stored = read_model(options.from_pretrained, options.weights) if options.from_pretrained else None
    vocab = options.vocab or (str(stored.folder) if stored else None)
    corpora = Corpora(options.data_dir or [shards_of_text(options, vocab)], options)
    tokenizer = start.choose_tokenizer(vocab, corpora)
    stream = corpora.stream(tokenizer, options.seed)
    steps = count_steps(options, stream, share)
    is_preset = (options.model or start.DEFAULT_PRESET) in PRESETS
    recipe = choose_recipe(
        options, is_preset, lambda: steps * share.global_batch / max(stream.examples_per_pass(), 1), steps
    )
    if recipe.early_mask_rate is not None and recipe.early_mask_steps:
        stream = stream.with_early_masking(recipe.early_mask_rate, recipe.early_mask_steps)
        logger.info(
            f"The mask rate is {recipe.early_mask_rate:g} through step {recipe.early_mask_steps:,}, and then "
            f"{options.mask_rate:g}, as in evaluation. --early_mask_steps sets that."
        )
    if stored:
        model = start.load_model(stored, tokenizer, options)
        config = model.config
    else:
        config = start.new_config(tokenizer, options)
        in_training = config.with_dropout(0.0) if recipe.skips_dropout else config
        if recipe.is_quick and not recipe.resumes:  # a checkpoint's weights would replace the work
            model = start.quick_model(in_training, corpora, tokenizer, options)
        else:
            model = start.new_model(in_training, corpora.token_counts, options)
    if recipe.skips_dropout:
        logger.info(
            "No dropout, as the run was planned for at most %d passes. --dropout sets it.",
            MOST_PASSES_WITHOUT_DROPOUT,
        )
    rate, warmup = rate_and_warmup(options, model, steps)
    model.encoder_stack.recompute = options.recompute
    announce(model, steps, share)

    objective = LanguageObjective(
        model,
        mask_id=tokenizer.mask_id,
        pairs=in_effect(options).pair_task != "none",
        pair_weight=options.pair_weight,
        pair_warmup_steps=options.pair_warmup_steps,
        log_frequencies=log_frequencies(corpora.token_counts, len(tokenizer)),
    )
    stage = Stage(
        name="pretrain",
        steps=steps,
        objective=objective,
        stream=PrintingStream(stream, options.check) if options.check else stream,
        parameters=objective.used_parameters(),
        optimizer=recipe.optimizer(options),
        schedule=make_schedule(options, steps, rate, warmup),
        evaluation=corpora.evaluation(objective, tokenizer, share.micro_batch),
        uses_every_parameter=True,
    )
    identity = run_identity(options, model, tokenizer, stream) | recipe.identity
    identity["starting weights"] = start.weights_fingerprint(stored.weights) if stored else "new"
    defaults = {"lr": rate, "warmup_steps": warmup, "max_steps": steps, "global_bsz": share.global_batch}
    return Run(
        job="pretrain",
        stages=[stage],
        share=share,
        network=model,
        identity=identity,
        defaults=defaults | recipe.options,
        publish=lambda folder: publish(folder, model, tokenizer, config, small_tables=recipe.is_quick),
    )


def count_steps(options: PretrainOptions, stream: PretrainStream, share: Share) -> int:
    if options.epochs is None:
        return options.max_steps or UPSTREAM_STEPS
    return max(1, math.ceil(options.epochs * stream.examples_per_pass() / share.global_batch))


def rate_and_warmup(
    options: PretrainOptions, model: ErnieModelForPretraining, steps: int
) -> tuple[float, int]:
    """A loaded model has upstream's defaults."""
    warmup = UPSTREAM_WARMUP if options.from_pretrained else min(steps // 20, UPSTREAM_WARMUP)
    return (
        default_rate(options, model.config) if options.lr is None else options.lr,
        warmup if options.warmup_steps is None else options.warmup_steps,
    )


def default_rate(options: PretrainOptions, config: ErnieConfig) -> float:
    """For a new model, 2e-3 for `tiny`, falling with width and depth. A stored run keeps its own."""
    if options.from_pretrained:
        return UPSTREAM_RATE
    by_width = 0.256 / max(config.hidden_size, 128)
    if stored := checkpoints.newest_state(options.save_dir):
        return stored.identity.get(_DEFAULT_RATE, by_width)  # a run that names none went by width alone
    # At the rate for its width, a deeper model collapses to the word frequencies within a few steps.
    return by_width * min(1, 6 / config.num_hidden_layers)


def announce(model: ErnieModelForPretraining, steps: int, share: Share) -> None:
    config, size = model.config, sum(int(parameter.size) for parameter in model.parameters())
    logger.info(f"Model: {config.num_hidden_layers} layers x {config.hidden_size}, {size:,} parameters.")
    logger.info(f"Run: {steps:,} steps of {share.global_batch} examples; processes: {share.ranks}.")


def run_identity(
    options: PretrainOptions,
    model: ErnieModelForPretraining,
    tokenizer: ErnieTokenizer,
    stream: PretrainStream,
) -> dict[str, Any]:
    ignored = _FREE_ON_RESUME | _FILE_OPTIONS
    identity = {f"--{name}": value for name, value in asdict(options).items() if name not in ignored}
    identity |= {f"the model's {name}": value for name, value in asdict(model.config).items()}
    if options.lr is None:
        identity[_DEFAULT_RATE] = default_rate(options, model.config)
    return identity | {"data": stream.fingerprint, "vocabulary": tokenizer.fingerprint}


def publish(
    folder: Path,
    model: ErnieModelForPretraining,
    tokenizer: ErnieTokenizer,
    config: ErnieConfig | None = None,
    *,
    small_tables: bool = False,
) -> None:
    """`config` is written in place of the model's own."""
    weights = with_small_tables(model.weights(), model.config) if small_tables else model.weights()
    tokenizer.save_pretrained(folder)
    write_ernie(folder, config or model.config, weights)
    write_pdparams(folder / "ckpt.bin", weights)  # the one file that an upstream run leaves

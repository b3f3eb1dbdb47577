"""Pretraining: one stage of the language objective."""

import logging
from pathlib import Path

from ernie_pt.jobs.language import plan, starting_model
from ernie_pt.jobs.language.corpora import Corpora
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.jobs.pretrain.recipe import resolve_recipe
from ernie_pt.model.formats import read_model
from ernie_pt.model.surgery import with_small_tables
from ernie_pt.model.tensors import WORD_TABLE
from ernie_pt.objectives.pretraining import OBJECTIVES
from ernie_pt.runs.metrics import read_metrics
from ernie_pt.runs.options import with_defaults
from ernie_pt.train.loop import Result, train
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import make_schedule
from ernie_pt.train.resume import find_start
from ernie_pt.train.stage import Run, Stage

logger = logging.getLogger(__name__)


def pretrain(options: PretrainOptions) -> Result:
    """Train a model into `options.save_dir`, or resume the run that is there."""
    run = plan_run(options)
    result = train(run)
    if result.finished and run.share.rank == 0:
        _log_before_and_after(options.save_dir, result.metrics)
    return result


def _log_before_and_after(folder: Path, after: dict[str, float]) -> None:
    """Set the last held-out scores beside those before the first step, if the run has both."""
    before = next((record for record in read_metrics(folder) if record["step"] == 0), {})
    if names := [name for name in after if name in before and not name.endswith("frequency_loss")]:
        width = max(map(len, names))
        lines = [f"{name:<{width}}  {before[name]:8.4f}  {after[name]:8.4f}" for name in names]
        logger.info("\n".join([f"{'held out':<{width}}  {'before':>8}  {'after':>8}", *lines]))


def plan_run(options: PretrainOptions) -> Run:
    """Check the options against the model and the data, and lay out the run."""
    share, saved = find_start(options)
    loaded = read_model(options.from_pretrained, options.weights) if options.from_pretrained else None
    vocab = options.vocab or (str(loaded.folder) if loaded else None)
    corpora = Corpora(options.data_dir or [shards_of_text(options, vocab)], options)
    tokenizer = starting_model.choose_tokenizer(vocab, corpora)
    stream = corpora.stream(tokenizer, options.seed)
    steps = plan.count_steps(options, stream, share)

    resolved = resolve_recipe(
        options, saved, steps, lambda: steps * share.global_batch / max(stream.examples_per_pass(), 1)
    )
    recipe = resolved.recipe
    if resolved.early_mask_rate is not None and resolved.early_mask_steps:
        stream = stream.with_early_masking(resolved.early_mask_rate, resolved.early_mask_steps)
        logger.info(
            f"The mask rate is {resolved.early_mask_rate:g} through step {resolved.early_mask_steps:,}, "
            f"and then {options.mask_rate:g}, as in evaluation. --early_mask_steps sets that."
        )
    if loaded:
        model = starting_model.load_model(loaded, tokenizer, options)
        config = model.config
    else:
        config = starting_model.new_config(tokenizer, options)
        in_training = config.with_dropout(0.0) if resolved.skips_dropout else config
        if recipe.word_meanings and not saved:  # a checkpoint's weights would replace the work
            model = starting_model.model_with_word_meanings(in_training, corpora, tokenizer, options)
        else:
            model = starting_model.new_model(in_training, corpora.token_counts, options)
    if resolved.skips_dropout:
        logger.info(
            "No dropout, as the run was planned for at most %d passes. --dropout sets it.",
            recipe.passes_without_dropout,
        )
    model.encoder_stack.recompute = options.recompute
    rate = plan.choose_rate(options, config, steps, saved)
    plan.announce(model, steps, share)

    objective = OBJECTIVES[options.objective].build(model, **plan.loss_settings(options, tokenizer, corpora))
    stage = Stage(
        name="pretrain",
        steps=steps,
        objective=objective,
        stream=plan.with_check(stream, options),
        parameters=objective.used_parameters(),
        optimizer=OptimizerSettings.from_options(options, rate_factors={WORD_TABLE: recipe.word_rate_factor}),
        schedule=make_schedule(options, steps, rate.peak, rate.warmup),
        evaluation=corpora.evaluation(objective, tokenizer, share.micro_batch),
        uses_every_parameter=True,
    )

    def publish(folder: Path) -> None:
        weights = with_small_tables(model.weights(), config) if recipe.small_tables else model.weights()
        plan.publish(folder, config, weights, tokenizer)

    return Run(
        job="pretrain",
        options=with_defaults(
            options, lr=rate.peak, warmup_steps=rate.warmup, max_steps=steps, **resolved.options
        ),
        stages=[stage],
        share=share,
        network=model,
        identity=plan.run_identity(options, model.config, loaded, tokenizer, stream, rate)
        | resolved.identity,
        evaluates_first=loaded is not None,
        publish=publish,
    )

"""Pretraining: one stage of the language objective."""

import logging
from pathlib import Path

from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.language import plan, starting_model
from ernie_pt.jobs.language.budget import plan_to_budget
from ernie_pt.jobs.language.corpora import Corpora
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.jobs.language.recipes import Recipe
from ernie_pt.jobs.language.run_recipe import choose_recipe, resolve_recipe
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.kernels import device
from ernie_pt.model.formats import read_model
from ernie_pt.model.init.matching import why_not_matching
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.objectives.pretraining import OBJECTIVES
from ernie_pt.objectives.sampled_words import WordSampler
from ernie_pt.objectives.whole_words import WholeWords, characters_of
from ernie_pt.runs.metrics import read_metrics
from ernie_pt.runs.options import wanted_precision, with_defaults
from ernie_pt.runs.state import RunState
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from ernie_pt.train.loop import Result, train
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import make_schedule
from ernie_pt.train.resume import find_start
from ernie_pt.train.stage import Run, Stage
from propeller_data.examples.suitability import has_word_boundaries

logger = logging.getLogger(__name__)

_HAS_WHOLE_WORDS = "whole_words"
"""The key of a run's identity that says whether it has those side losses."""


@with_threads
def pretrain(options: PretrainOptions) -> Result:
    """Train a model into `options.save_dir`, or resume the run that is there."""
    run = plan_to_budget(options, plan_run) if options.budget_minutes else plan_run(options)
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


def plan_run(options: PretrainOptions, for_timing: bool = False) -> Run:
    """Check the options against the model and the data, and lay out the run.

    A run that is only `for_timing` goes without the starting weights that take seconds to compute.
    """
    share, saved = find_start(options)
    recipe = choose_recipe(options, saved)
    loaded = read_model(options.from_pretrained, options.weights) if options.from_pretrained else None
    vocab = options.vocab or (str(loaded.folder) if loaded else None)
    corpora = Corpora(options.data_dir or [shards_of_text(options, vocab, recipe.cased_vocabulary)], options)
    tokenizer = starting_model.choose_tokenizer(vocab, corpora)
    options = corpora.options = starting_model.with_pair_task(options, loaded, tokenizer, saved)
    stream = corpora.stream(tokenizer, options.seed)
    steps = plan.count_steps(options, stream, share)

    resolved = resolve_recipe(recipe, options, saved, stream, steps, share.global_batch)
    stream = resolved.masked(stream)
    if loaded:
        model = starting_model.load_model(loaded, tokenizer, options)
        config = model.config
    else:
        config = starting_model.new_config(tokenizer, options)
        in_training = resolved.in_training(config)
        if saved or for_timing:  # the checkpoint's weights would replace the recipe's work
            model = starting_model.new_model(in_training, corpora.token_counts, options)
        else:
            model = starting_model.model_of_recipe(in_training, corpora, tokenizer, options, recipe)
    model.encoder_stack.recompute = options.recompute
    rate = plan.choose_rate(options, config, steps, share, saved)
    plan.announce(model, steps, share)

    words = _whole_words(model, recipe, tokenizer, corpora, saved)
    if words and not (saved or for_timing):
        sample = starting_model.sample_text(corpora, recipe, options.seed)
        words.count_words(((each.token_ids, each.boundaries > 0) for each in sample), options.seed)
    objective = _objective(model, options, recipe, tokenizer, corpora, words)
    parameters = objective.used_parameters()
    stage = Stage(
        name="pretrain",
        steps=steps,
        objective=objective,
        stream=plan.with_check(stream, options),
        parameters=parameters,
        optimizer=OptimizerSettings.from_options(options, rate_factors=resolved.rate_factors(parameters)),
        schedule=make_schedule(options, steps, rate.peak, rate.warmup),
        evaluation=corpora.evaluation(objective, tokenizer, share.micro_batch),
        uses_every_parameter=True,
    )
    left_out = plan.still_random(objective, loaded)

    def publish(folder: Path) -> None:
        weights = resolved.to_save(objective.trained_weights(), config)
        plan.publish(folder, config, weights, tokenizer, left_out)

    return Run(
        job="pretrain",
        options=with_defaults(
            _with_precision(options, is_loaded=loaded is not None, is_resumed=saved is not None),
            lr=rate.peak,
            warmup_steps=rate.warmup,
            max_steps=steps,
            **resolved.options,
        ),
        stages=[stage],
        share=share,
        network=objective.network(),
        identity=plan.run_identity(options, model.config, loaded, tokenizer, stream, rate)
        | resolved.identity
        | {_HAS_WHOLE_WORDS: words is not None},
        evaluates_first=loaded is not None,
        publish=publish,
        inputs=corpora.files,
    )


def _with_precision(options: PretrainOptions, is_loaded: bool, is_resumed: bool) -> PretrainOptions:
    """Give a new model the fastest format, and upstream's command line upstream's: fp32, or TF32 on a GPU."""
    if wanted_precision(options):
        return options
    if not is_loaded:
        return with_defaults(options, precision="auto")  # under which a resumed run keeps its own
    if is_resumed or not device.on_cuda():
        return options
    logger.info("A loaded model trains in fp32, as upstream. --precision auto should be much faster.")
    return with_defaults(options, precision="tf32")


def _whole_words(
    model: ErnieModelForPretraining,
    recipe: Recipe,
    tokenizer: ErnieTokenizer,
    corpora: Corpora,
    saved: RunState | None,
) -> WholeWords | None:
    """Make the side heads for a text that is mostly Chinese characters. A saved run has those that it had."""
    if not recipe.whole_words or model.config.causal:
        return None
    is_character, counts = characters_of(tokenizer.spec.pieces), corpora.token_counts[: len(tokenizer)]
    is_chinese = 2 * counts[is_character[: len(counts)]].sum() > counts.sum()
    has_words = all(has_word_boundaries(corpus.counts) for corpus in corpora.train)
    if not (saved.identity.get(_HAS_WHOLE_WORDS) if saved else is_chinese and has_words):
        return None
    return WholeWords(model.config.hidden_size, is_character, sum(each.tokens for each in corpora.train))


def _objective(
    model: ErnieModelForPretraining,
    options: PretrainOptions,
    recipe: Recipe,
    tokenizer: ErnieTokenizer,
    corpora: Corpora,
    whole_words: WholeWords | None,
) -> LanguageObjective:
    """Build the loss that --objective names, with the recipe's side losses and sampled softmax."""
    config, matches = model.config, starting_model.matches(model.config, options, recipe)
    settings = plan.loss_settings(options, tokenizer, corpora, config if matches else None)
    if recipe.matching and not (matches or config.causal):
        logger.info("The model gets no matching head, because %s.", why_not_matching(config) or "of --init")
    if whole_words:
        settings["whole_words"] = whole_words
    if recipe.sampled_words:
        settings["sampler"] = WordSampler.for_model(config, settings["log_frequencies"], options.seed)
    return OBJECTIVES[options.objective].build(model, **settings)

"""Distillation: a stage for each student layer, if asked for, and then one end to end."""

import logging
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import cast

from paddle import nn

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.cut_student import KEPT_LAYERS
from ernie_pt.jobs.distill.models import (
    check_vocab_size,
    cut_teacher,
    loaded_student,
    make_teacher,
    new_student,
    read_teacher,
    shared_vocabulary,
)
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.jobs.distill.summary import DistillResult, ModelCost, tokens_per_second
from ernie_pt.jobs.language import plan, starting_model
from ernie_pt.jobs.language.budget import plan_to_budget
from ernie_pt.jobs.language.corpora import Corpora
from ernie_pt.jobs.language.run_recipe import choose_recipe, resolve_recipe
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats import read_model
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.tensors import TABLES
from ernie_pt.objectives.distill.language import DistillObjective, Joint
from ernie_pt.objectives.distill.layers import (
    LAYER_TERMS,
    LayerFactors,
    LayerLosses,
    LayerObjective,
    relation_heads,
)
from ernie_pt.objectives.distill.teacher import Teacher
from ernie_pt.runs.identity import section
from ernie_pt.runs.options import with_defaults
from ernie_pt.train.device import backend_for
from ernie_pt.train.loop import train
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import Schedule, make_schedule, mobilebert_schedule
from ernie_pt.train.resume import find_start
from ernie_pt.train.stage import Run, Stage
from propeller_data.protocol import Stream

logger = logging.getLogger(__name__)

_STAGE_SEED_STRIDE = 1 << 32


@dataclass(frozen=True, kw_only=True)
class DistillRun(Run):
    student: ErnieModelForPretraining
    teacher: Teacher
    teacher_size: int
    """Its parameters as it was stored, without any that loading added."""


@with_threads
def distill(options: DistillOptions) -> DistillResult:
    """Train a student into `options.save_dir`, or resume the run that is there."""
    run = cast(DistillRun, plan_to_budget(options, plan_run)) if options.budget_minutes else plan_run(options)
    result = train(run)
    teacher, student = _measure_costs(run) if result.finished and run.share.rank == 0 else (None, None)
    return DistillResult(**vars(result), teacher=teacher, student=student)


def plan_run(options: DistillOptions, for_timing: bool = False) -> DistillRun:
    """Check the options against the models and the data, and lay out the run.

    A run that is only `for_timing` goes without the ranking of a cut's units, which takes seconds.
    """
    share, saved = find_start(options)
    source = read_teacher(options)
    loaded = read_model(options.from_pretrained, options.weights) if options.from_pretrained else None
    vocab = shared_vocabulary(options, source, loaded)
    corpora = Corpora(options.data_dir or [shards_of_text(options, vocab)], options)
    tokenizer = starting_model.choose_tokenizer(vocab, corpora)
    check_vocab_size(source, tokenizer)
    start = source if options.student_layers or options.speedup else loaded
    options = corpora.options = starting_model.with_pair_task(options, start, tokenizer, saved)
    # The last stage has the examples that pretraining would have, so that the two can be compared.
    stream = corpora.stream(tokenizer, options.seed)
    cut = cut_teacher(options, source, stream, saved, for_timing)
    steps = plan.count_steps(options, stream, share)
    recipe = resolve_recipe(choose_recipe(options, saved), options, saved, stream, steps, share.global_batch)
    stream = recipe.masked(stream)
    if options.starts_new_model:
        made = new_student(options, source, corpora, tokenizer, recipe)
    else:
        made = loaded_student(options, source, loaded, cut, tokenizer, recipe)
    student, layer_map = made.network, made.layer_map
    language = plan.loss_settings(options, tokenizer, corpora, made.config if made.matches else None)
    student.encoder_stack.recompute = options.recompute
    teacher = make_teacher(source, student.config)
    network = nn.LayerDict({"student": student})
    if made.matches:
        network["matching"] = language["matching"]
    if options.matches_layers:
        network["layer_losses"] = _layer_losses(options, student.config, teacher.model.config, layer_map)
    frozen = {f"student.{name}" for name in TABLES if recipe.recipe.frozen_tables}

    def make_stage(
        name: str,
        steps: int,
        objective: LayerObjective | DistillObjective,
        stream: Stream,
        schedule: Schedule,
    ) -> Stage:
        evaluation = corpora.evaluation(objective, tokenizer, share.micro_batch)
        if evaluation:  # a layer loss means something else in each stage, so it cannot pick a best model
            metrics = [metric for metric in evaluation.metrics if not metric.endswith(LAYER_TERMS)]
            evaluation = replace(evaluation, metrics=metrics)
        trained = set(map(id, objective.trained_parameters()))
        parameters = {
            path: each
            for path, each in network.named_parameters()
            if id(each) in trained and path not in frozen
        }
        factors = recipe.rate_factors(parameters if isinstance(objective, DistillObjective) else ())
        return Stage(
            name=name,
            steps=steps,
            objective=objective,
            stream=plan.with_check(stream, options),
            parameters=parameters,
            optimizer=OptimizerSettings.from_options(options, rule=options.optimizer, rate_factors=factors),
            schedule=schedule,
            evaluation=evaluation,
            uses_every_parameter=True,
        )

    rate = plan.choose_rate(options, student.config, steps, share, saved)
    # At the full rate, a stage's first updates erase the attention that --init local starts with.
    layer_rate = rate.peak / 10 if options.layer_lr is None else options.layer_lr
    stages = [
        make_stage(
            f"layer_{layer}",
            options.layer_steps,
            LayerObjective(student, teacher, network["layer_losses"], layer_map, layer),
            corpora.stream(tokenizer, options.seed + (layer + 1) * _STAGE_SEED_STRIDE),
            lambda step, tokens: layer_rate,
        )
        for layer in range(len(layer_map) if options.layer_steps else 0)
    ]
    joint_weight = options.joint_weight_in_effect
    objective = DistillObjective(
        student,
        teacher,
        truth_ratio=options.distill_ground_truth_ratio,
        temperature=options.temperature,
        joint=Joint(network["layer_losses"], layer_map, joint_weight) if joint_weight else None,
        **language,
    )
    stages.append(make_stage("end_to_end", steps, objective, stream, _schedule(options, steps, rate)))
    plan.announce(student, sum(stage.steps for stage in stages), share)
    logger.info("Stages: %s.", ", ".join(f"{stage.name} {stage.steps:,} steps" for stage in stages))

    chosen = {"layer_map": layer_map, "joint_weight": joint_weight}
    identity = plan.run_identity(options, student.config, loaded, tokenizer, stream, rate)
    identity |= section("option", chosen) | section("teacher", asdict(source.config))
    identity["teacher.weights"] = starting_model.weights_fingerprint(source.weights)
    identity |= {KEPT_LAYERS: cut.layers} if cut else {}
    # A run that began before students had a recipe names none, and must go on so.
    if not saved or "skips_dropout" in saved.identity:
        identity |= recipe.identity
    defaults = {"lr": rate.peak, "warmup_steps": rate.warmup, "max_steps": steps, **chosen, **recipe.options}
    left_out = plan.still_random(objective, loaded)
    return DistillRun(
        job="distill",
        options=with_defaults(options, layer_lr=layer_rate if options.layer_steps else None, **defaults),
        stages=stages,
        share=share,
        network=network,
        frozen_networks=[teacher.model],
        identity=identity,
        publish=lambda folder: plan.publish(
            folder, made.config, recipe.to_save(student.weights(), made.config), tokenizer, left_out
        ),
        inputs=corpora.files,
        student=student,
        teacher=teacher,
        teacher_size=sum(array.size for array in source.weights.values()),
    )


def _layer_losses(
    options: DistillOptions, student: ErnieConfig, teacher: ErnieConfig, layer_map: list[int]
) -> LayerLosses:
    logger.info("The student's layers learn from teacher layers %s.", " ".join(map(str, layer_map)))
    if student.hidden_size != teacher.hidden_size:
        logger.info(
            f"The widths differ, so a learned projection maps the student's {student.hidden_size} to the "
            f"teacher's {teacher.hidden_size}. It is no part of the saved student."
        )
    if options.attention_distill_factor and (relations := relation_heads(student, teacher)):
        logger.info(
            f"The head counts differ ({student.num_attention_heads} and the teacher's "
            f"{teacher.num_attention_heads}), so the relation loss compares {relations} heads."
        )
    factors = LayerFactors(
        feature=options.hidden_distill_factor,
        mean=options.beta_distill_factor,
        variance=options.gamma_distill_factor,
        attention=options.attention_distill_factor,
    )
    return LayerLosses(student, teacher, factors, options.seed)


def _schedule(options: DistillOptions, steps: int, rate: plan.Rate) -> Schedule:
    if options.schedule != "mobilebert":
        return make_schedule(options, steps, rate.peak, rate.warmup)
    if rate.warmup >= steps:
        raise InputError(f"A warm-up of {rate.warmup} steps would outlast the fall: lower --warmup_steps.")
    return mobilebert_schedule(rate.peak, rate.peak * options.min_lr_ratio, rate.warmup, steps)


def _measure_costs(run: DistillRun) -> list[ModelCost]:
    """Measure the size and the speed of the teacher, and then of the student."""
    backend = backend_for(run)
    with closing(run.stages[-1].stream.open(run.share)) as steps:
        batch = next(steps).batches[0]
    student_size = sum(int(parameter.size) for parameter in run.student.parameters())
    with backend.inference():
        return [
            ModelCost(size, tokens_per_second(model, batch))
            for size, model in ((run.teacher_size, run.teacher.model), (student_size, run.student))
        ]

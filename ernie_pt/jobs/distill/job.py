"""Distillation: a stage for each student layer, if asked for, and then one end to end."""

import logging
from contextlib import closing
from dataclasses import asdict, replace

from paddle import Tensor, nn

from ernie_pt.errors import InputError
from ernie_pt.jobs.distill.models import make_student, make_teacher, read_teacher, shared_vocabulary
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.jobs.distill.summary import DistillResult, ModelCost, tokens_per_second
from ernie_pt.jobs.language import starting_model as start
from ernie_pt.jobs.language.corpora import Corpora, PrintingStream
from ernie_pt.jobs.language.text_shards import shards_of_text
from ernie_pt.jobs.pretrain import job as pretrain
from ernie_pt.kernels.device import on_cuda
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.model.formats import read_model
from ernie_pt.model.init.weights import log_frequencies
from ernie_pt.objectives.distill.language import DistillObjective, Joint
from ernie_pt.objectives.distill.layers import (
    LAYER_TERMS,
    LayerFactors,
    LayerLosses,
    LayerObjective,
    relation_heads,
)
from ernie_pt.runs.folder import plan_share, refuse_foreign_model
from ernie_pt.train.loop import train
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import Schedule, make_schedule
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run, Stage
from propeller_data.options import in_effect
from propeller_data.protocol import Stream

logger = logging.getLogger(__name__)

_STAGE_SEED_STRIDE = 1 << 32


def distill(options: DistillOptions) -> DistillResult:
    """Train a student into `options.save_dir`, or resume the run that is there."""
    plan = Distillation(options)
    result = train(plan.run, options)
    costs = plan.measure() if result.finished and plan.run.share.rank == 0 else []
    return DistillResult(result.step, result.finished, result.metrics, *costs, estimate=result.estimate)


def mobilebert_schedule(peak: float, end: float, warmup: int, steps: int) -> Schedule:
    """The fall counts from step 0, and the warm-up rises from zero to meet it."""

    def fall(step: int) -> float:
        return end + (peak - end) * (1 - min(step, steps) / steps)

    return lambda step, tokens: fall(warmup) * step / warmup if step < warmup else fall(step)


class Distillation:
    """Checks the options against the models and the data, and lays out `run`."""

    def __init__(self, options: DistillOptions) -> None:
        refuse_foreign_model(options.save_dir)
        self._options, ranks = options, Ranks.from_launcher()
        self._share = plan_share(options, ranks.rank, ranks.count)
        teacher = read_teacher(options)
        stored = read_model(options.from_pretrained, options.weights) if options.from_pretrained else None
        vocab = shared_vocabulary(options, teacher, stored)
        self._corpora = corpora = Corpora(options.data_dir or [shards_of_text(options, vocab)], options)
        self._tokenizer = tokenizer = start.choose_tokenizer(vocab, corpora)
        self.student, self._layer_map = make_student(
            options, teacher, stored, tokenizer, corpora.token_counts
        )
        self.student.encoder_stack.recompute = options.recompute
        self.teacher = make_teacher(teacher, self.student.config)
        self._teacher_size = sum(array.size for array in teacher.weights.values())
        self._network = nn.LayerDict({"student": self.student})
        if options.matches_layers:
            self._network["layer_losses"] = self._layer_losses()

        # The last stage has the examples that pretraining would have, so that the two can be compared.
        self._stream = corpora.stream(tokenizer, options.seed)
        steps = pretrain.count_steps(options, self._stream, self._share)
        peak, warmup = pretrain.rate_and_warmup(options, self.student, steps)
        # At the full rate, a stage's first updates erase the attention that --init local starts with.
        layer_rate = peak / 10 if options.layer_lr is None else options.layer_lr
        layers = range(len(self._layer_map) if options.layer_steps else 0)
        stages = [self._layer_stage(layer, layer_rate) for layer in layers]
        stages.append(self._last_stage(steps, self._schedule(steps, peak, warmup)))
        pretrain.announce(self.student, sum(stage.steps for stage in stages), self._share)
        logger.info("Stages: %s.", ", ".join(f"{stage.name} {stage.steps:,} steps" for stage in stages))

        identity = pretrain.run_identity(options, self.student, tokenizer, self._stream)
        del identity["--teacher"]  # it may move
        identity |= {f"the teacher's {name}": value for name, value in asdict(teacher.config).items()}
        identity["the teacher's weights"] = start.weights_fingerprint(teacher.weights)
        recipe = {"layer_map": self._layer_map, "joint_weight": options.joint_weight_in_effect}
        identity |= {f"--{name}": value for name, value in recipe.items()}
        identity["starting weights"] = start.weights_fingerprint(stored.weights) if stored else "new"
        defaults = {"lr": peak, "warmup_steps": warmup, "max_steps": steps, **recipe}
        defaults |= {"global_bsz": self._share.global_batch, "layer_lr": layer_rate if layers else None}
        self.run = Run(
            job="distill",
            stages=stages,
            share=self._share,
            network=self._network,
            identity=identity,
            defaults=defaults,
            publish=lambda folder: pretrain.publish(folder, self.student, tokenizer),
        )

    def measure(self) -> list[ModelCost]:
        """The teacher's and the student's."""
        options = self._options
        wanted = options.precision or ("fp16" if options.use_amp else "fp32")
        precision = choose_precision(wanted) if on_cuda() else Precision()
        with closing(self._stream.open(self._share)) as steps:
            batch = next(steps).batches[0]
        student_size = sum(int(parameter.size) for parameter in self.student.parameters())
        with using(choose_operators(options.fused_ops, precision)):
            return [
                ModelCost(size, tokens_per_second(model, batch, precision))
                for size, model in ((self._teacher_size, self.teacher.model), (student_size, self.student))
            ]

    def _layer_losses(self) -> LayerLosses:
        options, student, teacher = self._options, self.student.config, self.teacher.model.config
        logger.info("The student's layers learn from teacher layers %s.", " ".join(map(str, self._layer_map)))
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

    def _schedule(self, steps: int, peak: float, warmup: int) -> Schedule:
        options = self._options
        if options.schedule != "mobilebert":
            return make_schedule(options, steps, peak, warmup)
        if warmup >= steps:
            raise InputError(f"A warm-up of {warmup} steps would outlast the fall: lower --warmup_steps.")
        return mobilebert_schedule(peak, peak * options.min_lr_ratio, warmup, steps)

    def _layer_stage(self, layer: int, rate: float) -> Stage:
        options = self._options
        losses = self._network["layer_losses"]
        objective = LayerObjective(self.student, self.teacher, losses, self._layer_map, layer)
        stream = self._corpora.stream(self._tokenizer, options.seed + (layer + 1) * _STAGE_SEED_STRIDE)
        return self._stage(
            f"layer_{layer}", options.layer_steps, objective, stream, lambda step, tokens: rate
        )

    def _last_stage(self, steps: int, schedule: Schedule) -> Stage:
        options, joint = self._options, None
        if options.joint_weight_in_effect:
            joint = Joint(self._network["layer_losses"], self._layer_map, options.joint_weight_in_effect)
        objective = DistillObjective(
            self.student,
            self.teacher,
            truth_ratio=options.distill_ground_truth_ratio,
            temperature=options.temperature,
            joint=joint,
            mask_id=self._tokenizer.mask_id,
            pairs=in_effect(options).pair_task != "none",
            pair_weight=options.pair_weight,
            pair_warmup_steps=options.pair_warmup_steps,
            log_frequencies=log_frequencies(self._corpora.token_counts, len(self._tokenizer)),
        )
        return self._stage("end_to_end", steps, objective, self._stream, schedule)

    def _stage(
        self,
        name: str,
        steps: int,
        objective: LayerObjective | DistillObjective,
        stream: Stream,
        schedule: Schedule,
    ) -> Stage:
        options = self._options
        optimizer = OptimizerSettings.from_options(options, rule=options.optimizer)
        evaluation = self._corpora.evaluation(objective, self._tokenizer, self._share.micro_batch)
        if evaluation:  # a layer loss means something else in each stage, so it cannot pick a best model
            metrics = [metric for metric in evaluation.metrics if not metric.endswith(LAYER_TERMS)]
            evaluation = replace(evaluation, metrics=metrics)
        return Stage(
            name=name,
            steps=steps,
            objective=objective,
            stream=PrintingStream(stream, options.check) if options.check else stream,
            parameters=self._by_path(objective.trained_parameters()),
            optimizer=optimizer,
            schedule=schedule,
            evaluation=evaluation,
            uses_every_parameter=True,
        )

    def _by_path(self, parameters: list[Tensor]) -> dict[str, Tensor]:
        wanted = set(map(id, parameters))
        return {path: each for path, each in self._network.named_parameters() if id(each) in wanted}

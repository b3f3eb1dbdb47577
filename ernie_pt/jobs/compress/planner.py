"""All that a run reads and builds before its length is known."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import paddle

from ernie_pt.jobs.common.budget import quietly
from ernie_pt.jobs.common.cut_student import KEPT_LAYERS, SAMPLE_BATCH
from ernie_pt.jobs.common.predictions import predict_dataset
from ernie_pt.jobs.compress import student as students
from ernie_pt.jobs.compress.examples import Examples
from ernie_pt.jobs.compress.held_out import HeldOut
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.jobs.compress.stream import in_batches, paired_stream
from ernie_pt.jobs.compress.teacher import open_teacher
from ernie_pt.jobs.finetune.scores import OVERALL
from ernie_pt.jobs.language.starting_model import weights_fingerprint
from ernie_pt.kernels.device import set_threads
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.inference import task_network
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.model.tensors import TABLES
from ernie_pt.objectives.distill.task import TaskDistillObjective, TaskTeacher
from ernie_pt.runs.identity import Identity, of_options, section
from ernie_pt.runs.options import FREE_ON_RESUME, with_defaults
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.metrics import metric_key
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import make_schedule
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.resume import find_start
from ernie_pt.train.stage import Evaluation, Run, Stage

_SAMPLED_EXAMPLES = 4096
_FULL_RATE_SPEEDUP = 3
_FREE_ON_RESUME = FREE_ON_RESUME | {"budget_minutes", "epochs", "max_steps", "max_examples", "int8"}
# Files may move, so their fingerprints stand in for these.
_FREE_ON_RESUME |= {"model", "student", "tasks", "task", "data_dir", "text", "text_key", "encoding"}


def _usual_rate(width: int, speedup: float | None) -> float:
    """Give the peak rate. A light cut starts near its teacher, and the full rate would drive it away."""
    share = min(speedup / _FULL_RATE_SPEEDUP, 1) ** 2 if speedup else 1
    return share * min(0.2 / width, 1e-3)


class Planner:
    """The two models and the data, from which runs of any length can be laid out."""

    def __init__(self, options: CompressOptions) -> None:
        self.options = options
        self.share, saved = find_start(options)
        set_threads(options.threads)
        self.taught = taught = open_teacher(options)
        self.examples = Examples(taught.entry, options)
        self.held_out = HeldOut(taught.entry, self.examples, options.encoding)
        self.task = task = self.examples.task
        given = students.pretrained(taught, task, options) if options.student else None
        tokenizer = given.tokenizer if given else taught.model.tokenizer
        self._words = students.needed_words(tokenizer, self.examples) if options.drop_unused_words else None

        network = task_network(
            taught.model.stored, {task.name: replace(taught.head, settings=task.settings())}
        )
        self.maker = FeatureMaker(task, taught.model.tokenizer, training=False)
        sample = in_batches(self.examples.first(_SAMPLED_EXAMPLES), self.maker, SAMPLE_BATCH)
        self.student = student = given or students.cut_from(taught, network, task, sample, options, saved)
        self.teacher = TaskTeacher(network, student.goals if options.state_weight else [])
        self._own_maker = (
            self.maker if student.goals else FeatureMaker(student.task, tokenizer, training=False)
        )
        with paddle.no_grad():
            self._basis = students.vector_basis(network, student, sample)

    def lay_out(self, examples: Sequence[Example], steps: int) -> Run:
        """Lay out a run of `steps` updates on the examples, with a student at its starting weights."""
        options, student = self.options, self.student
        config = student.stored.config
        encoder = ErnieModel(config.with_dropout(0.0), weights=student.stored.weights, seed=options.seed)
        network = MultiTaskModel(
            encoder, {self.task.name: replace(student.head, settings=student.task.settings())}
        )
        objective = TaskDistillObjective(
            network,
            self.teacher,
            student.task,
            temperature=options.temperature,
            state_weight=options.state_weight,
            seed=options.seed,
            basis=self._basis,
        )
        # A cut's tables stay the teacher's, so that words which the run never sees keep their meaning.
        frozen = {f"student.encoder.{name}" for name in TABLES if student.kept_layers}
        options = with_defaults(
            options,
            lr=_usual_rate(config.hidden_size, options.speedup),
            warmup_steps=steps // 20,
            max_seqlen=student.task.max_seqlen,
        )
        stage = Stage(
            name="compress",
            steps=steps,
            objective=objective,
            stream=paired_stream(
                examples, self._own_maker, self.maker, self.share.global_batch, options.seed
            ),
            parameters={path: each for path, each in objective.named_parameters() if path not in frozen},
            optimizer=OptimizerSettings.from_options(options),
            schedule=make_schedule(options, steps, options.lr or 0.0, options.warmup_steps or 0),
            evaluation=self._evaluation(network),
        )
        entry = self.taught.entry
        files = (*entry.train, *entry.dev.values(), entry.passages, *self.examples.files)
        return Run(
            job="compress",
            options=options,
            stages=[stage],
            share=self.share,
            network=objective,
            frozen_networks=[self.teacher.network],
            identity=self._identity() | {"data": stage.stream.fingerprint},
            publish=lambda folder: students.publish(folder, network, student, self._words),
            inputs=[each for each in files if isinstance(each, Path)],
        )

    def label_held_out(self, ranks: Ranks) -> None:
        """Have the teacher label the held-out examples, if they need it."""
        self.held_out.label_by(
            self.task,
            lambda: predict_dataset(
                self.teacher.network, self.held_out.dataset(self.task, self.maker.tokenizer), ranks
            ),
        )

    def _evaluation(self, network: MultiTaskModel) -> Evaluation:
        with quietly():
            dataset = self.held_out.dataset(self.student.task, self.student.tokenizer)
        keys = [metric_key(self.task.name, metric) for metric in dataset.metric_names]

        def measure(ranks: Ranks) -> dict[str, float]:
            self.label_held_out(ranks)
            scores = dataset.score(predict_dataset(network, dataset, ranks))
            named = dict(zip(keys, (scores[name] for name in dataset.metric_names), strict=True))
            return named | {OVERALL: named[keys[0]]}

        return Evaluation(metrics=[*keys, OVERALL], measure=measure)

    def _identity(self) -> Identity:
        student, teacher = self.student, self.taught.model.stored
        return (
            of_options(self.options, _FREE_ON_RESUME)
            | section("model", asdict(student.stored.config))
            | section("teacher", asdict(teacher.config))
            | {
                "teacher.weights": weights_fingerprint(teacher.weights | {"head": self.taught.head.weight}),
                "starting_weights": "cut"
                if student.kept_layers
                else weights_fingerprint(student.stored.weights),
                KEPT_LAYERS: student.kept_layers,
                "tasks": [self.task.name],
                f"task.{self.task.name}.labels": self.task.labels,
                "vocabulary": student.tokenizer.fingerprint,
            }
        )

"""The one stage of fine-tuning, laid out from a model and data sets that have been read."""

import math
from collections.abc import Sequence

from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.finetune import embedding
from ernie_pt.jobs.finetune.data import TaskData
from ernie_pt.jobs.finetune.masked_words import MaskedWords
from ernie_pt.jobs.finetune.model import build_network, trained_parameters
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.jobs.finetune.scores import dev_evaluation
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.objectives.supervised.embedding import EmbeddingObjective
from ernie_pt.objectives.supervised.objective import TaskObjective
from ernie_pt.tasks.training.stream import TaskStream
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import make_schedule
from ernie_pt.train.stage import Stage
from propeller_data.protocol import Share


def plan_stage(
    options: FinetuneOptions,
    start: TrainedModel,
    earlier: dict[str, TaskHead],
    loaded: Sequence[TaskData | MaskedWords],
    share: Share,
) -> tuple[Stage, MultiTaskModel]:
    """Build the network, which goes on from the heads in `earlier` that fit, and the stage that trains it."""
    data = [each for each in loaded if isinstance(each, TaskData)]
    side_tasks = [each for each in loaded if isinstance(each, MaskedWords)]
    tasks = embedding.with_pooling([each.entry for each in data], start)
    embedding.refuse_unsuitable(tasks, start, options, share)
    network = build_network(start.stored, tasks, earlier, options, bool(side_tasks))
    stream = TaskStream(
        [
            (each.spans or embedding.with_negatives(each.entry, each.train, network, start, options))
            if isinstance(each, TaskData)
            else each.side_task
            for each in loaded
        ],
        options,
        start.tokenizer.token_space,
        batch_size=share.global_batch,
        word_dropout=options.dropout_w,
        seed=options.seed,
    )

    language = None
    if side_tasks:
        pairs = any(each.has_pairs for each in side_tasks)
        language = LanguageObjective(network.encoder, mask_id=start.tokenizer.mask_id, pairs=pairs)
    kind = EmbeddingObjective if any(gives_vectors(each.task) for each in tasks) else TaskObjective
    objective = kind(network, tasks, options, language)
    steps = options.max_steps or math.ceil(round(options.epochs * stream.epoch_steps, 6))
    factors = {path: options.layer_decay**number for path, number in network.layer_numbers().items()}
    stage = Stage(
        name="finetune",
        steps=steps,
        objective=objective,
        stream=stream,
        parameters=trained_parameters(network, start.stored, options.freeze_encoder),
        optimizer=OptimizerSettings.from_options(options, rule=options.optimizer, rate_factors=factors),
        schedule=make_schedule(options, steps, options.lr, math.ceil(round(options.warmup * steps, 6))),
        evaluation=dev_evaluation(objective, data, side_tasks),
    )
    return stage, network

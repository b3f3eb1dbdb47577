"""The student that a run starts from, and the folder that it leaves."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.cut_student import cut_student
from ernie_pt.jobs.common.predictions import batch_outputs
from ernie_pt.jobs.compress.examples import Examples
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.jobs.compress.teacher import TaughtTask, open_model
from ernie_pt.model.cutting import spread_layers
from ernie_pt.model.formats import StoredModel, write_ernie
from ernie_pt.model.formats.sentence_modules import SentenceModules, write_modules
from ernie_pt.model.formats.task_heads import TaskHead, write_heads
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.model.surgery import with_only_words, without_head
from ernie_pt.runs.state import RunState
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import in_chunks
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Student:
    stored: StoredModel
    tokenizer: ErnieTokenizer
    head: TaskHead
    task: Task
    goals: list[int]
    """The teacher layer that each layer learns from. It is empty if the tokens do not line up."""
    kept_layers: list[int]
    """The teacher's layers that a cut kept."""
    modules: SentenceModules | None


def cut_from(
    teacher: TaughtTask,
    network: MultiTaskModel,
    task: Task,
    batches: Iterable[TaskBatch],
    options: CompressOptions,
    saved: RunState | None,
) -> Student:
    """Cut the teacher down to `--speedup`. It keeps its head."""
    cut = cut_student(
        without_pretraining_heads(teacher.model.stored),
        network.encoder,
        lambda batch, embedded, rows: network(task.name, embedded, rows, batch.reads),
        batches,
        options.speedup or 1,
        options.seed,
        saved,
    )
    tokenizer = teacher.model.tokenizer
    return Student(cut.student, tokenizer, teacher.head, task, cut.goals, cut.layers, teacher.modules)


def pretrained(teacher: TaughtTask, task: Task, options: CompressOptions) -> Student:
    """Open `--student`, and give it a new head like the teacher's."""
    model = open_model(options.student or "", options)
    config, depth = model.stored.config, teacher.model.stored.config.num_hidden_layers
    length = min(task.max_seqlen, config.max_position_embeddings)
    lines_up = model.tokenizer.spec == teacher.model.tokenizer.spec and length == task.max_seqlen
    if not lines_up and teacher.head.use not in ("rows", "vectors"):
        raise InputError(
            f"A {task.task_type} task has outputs for each token, so {model.name} needs the teacher's "
            f"tokenizer, and room for its rows of {task.max_seqlen} tokens (--max_seqlen). Or use --speedup."
        )
    if not lines_up:
        logger.info("The two models' tokens differ, so the student learns from the outputs alone.")
    shape = {"head": (config.hidden_size, teacher.head.weight.shape[1])}
    head = replace(teacher.head, weight=normal_weights(shape, 0.02, options.seed)["head"])
    task = replace(task, max_seqlen=length, widths=tuple(w for w in task.widths if w <= config.hidden_size))
    modules = teacher.modules and replace(teacher.modules, max_seqlen=length)
    has_goals = lines_up and config.num_hidden_layers <= depth
    goals = spread_layers(depth, config.num_hidden_layers) if has_goals else []
    return Student(without_pretraining_heads(model.stored), model.tokenizer, head, task, goals, [], modules)


def without_pretraining_heads(stored: StoredModel) -> StoredModel:
    return without_head(without_head(stored, "MLM head"), "pair head")


def vector_basis(
    teacher: MultiTaskModel, student: Student, batches: Iterator[TaskBatch]
) -> NDArray[np.float32] | None:
    """Find the map to a student's other width that best keeps the products of the teacher's vectors."""
    width, teacher_width = student.stored.config.hidden_size, teacher.encoder.config.hidden_size
    if not gives_vectors(student.task) or width == teacher_width:
        return None
    if width > teacher_width:
        return np.eye(teacher_width, width, dtype=np.float32)
    products, count = np.zeros((teacher_width, teacher_width)), 0
    while count < 4 * teacher_width and (batch := next(batches, None)):
        vectors = batch_outputs(teacher, batch)
        products, count = products + vectors.T @ vectors, count + len(vectors)
    basis = np.linalg.eigh(products).eigenvectors[:, ::-1][:, :width]
    return (basis * np.sign(basis.sum(axis=0))).astype(np.float32)


def needed_words(tokenizer: ErnieTokenizer, examples: Examples) -> list[int]:
    """List the ids to keep so that the rows and the text are tokenised as before."""
    if any(each.tokenised for each in examples.rows):
        raise InputError("--drop_unused_words would change the ids of the task's preprocessed files.")
    needed = set(tokenizer.essential_ids())
    for chunk in in_chunks(chain(examples.rows, (Example(0, "", [each]) for each in examples.paragraphs))):
        texts = list({text for example in chunk for text in example.texts})
        needed.update(chain.from_iterable(ids for ids, _ in tokenizer.cut(texts)))
    logger.info(f"The student keeps {len(needed):,} of {len(tokenizer):,} words.")
    return sorted(needed)


def publish(folder: Path, network: MultiTaskModel, student: Student, words: Sequence[int] | None) -> None:
    """Write an ordinary fine-tuned model, with only `words` if those are given."""
    stored, tokenizer = replace(student.stored, weights=network.encoder.weights()), student.tokenizer
    if words:
        stored, tokenizer = with_only_words(stored, words), tokenizer.with_only(words)
    tokenizer.save_pretrained(folder)
    write_ernie(folder, stored.config, stored.weights)
    write_heads(folder, network.stored_heads())
    if student.modules:
        write_modules(folder, student.modules, stored.config.hidden_size)

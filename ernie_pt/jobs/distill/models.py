"""The teacher, the layer map and the student's starting weights, checked against each other."""

import logging
import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.jobs.language import starting_model as start
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats import StoredModel, read_model
from ernie_pt.model.init.from_teacher import starting_weights
from ernie_pt.model.nn.inference import language_network
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.surgery import with_layers, with_vocab_size
from ernie_pt.objectives.distill.teacher import Teacher
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)


def read_teacher(options: DistillOptions) -> StoredModel:
    """Read the teacher, and check that it suits the options."""
    stored, name = read_model(options.teacher), options.teacher
    if stored.folder and stored.folder.resolve() == options.save_dir.resolve():
        raise InputError(f"The student would replace its teacher in {name}. Choose another --save_dir.")
    if not stored.has("MLM head") and options.distill_ground_truth_ratio < 1:
        raise InputError(
            f"The teacher {name} has no MLM head, so it cannot predict words. "
            "With --distill_ground_truth_ratio 1 the student learns from its layers alone."
        )
    if stored.config.causal != (options.objective == "causal"):
        kind, objective = ("causal", "causal") if stored.config.causal else ("masked", "mlm")
        raise InputError(f"The teacher {name} is a {kind} model. Use --objective {objective}.")
    if options.max_seqlen > stored.config.max_position_embeddings:
        raise InputError(
            f"--max_seqlen is {options.max_seqlen}, but the teacher has "
            f"{stored.config.max_position_embeddings} positions. Lower it."
        )
    return stored


def shared_vocabulary(
    options: DistillOptions, teacher: StoredModel, student: StoredModel | None
) -> str | None:
    """Choose the teacher's vocabulary, or else the first that is named, and check that all agree."""
    sources = {
        f"the teacher {options.teacher}": start.own_vocabulary(teacher),
        f"--vocab {options.vocab}": options.vocab,
        f"--from_pretrained {options.from_pretrained}": start.own_vocabulary(student) if student else None,
    }
    named = [(label, source) for label, source in sources.items() if source]
    for (label, source), (other_label, other) in pairwise(named):
        if len({ErnieTokenizer.from_pretrained(each).fingerprint for each in (source, other)}) > 1:
            raise InputError(
                f"The vocabulary of {other_label} is not that of {label}. "
                "A student must share its teacher's, which is the default."
            )
    if not named and options.text:
        raise InputError(f"The teacher {options.teacher} has no vocabulary. Name it with --vocab.")
    return named[0][1] if named else None


def layer_map(teacher_depth: int, student_depth: int, given: list[int] | None = None) -> list[int]:
    """Check the `given` teacher layer of each student layer, or spread them evenly up to the last."""
    if student_depth > teacher_depth:
        raise InputError(
            f"The student has {student_depth} layers, but the teacher only {teacher_depth}. "
            "Choose a student that is no deeper, with --model or --student_layers."
        )
    if given is None:
        return [math.ceil((layer + 1) * teacher_depth / student_depth) - 1 for layer in range(student_depth)]
    if len(given) != student_depth or any(low >= high for low, high in pairwise([-1, *given, teacher_depth])):
        raise InputError(
            f"--layer_map is {' '.join(map(str, given)) or 'empty'}, but must be {student_depth} rising "
            f"numbers from 0 to {teacher_depth - 1}, one for each student layer."
        )
    return list(given)


def make_student(
    options: DistillOptions,
    teacher: StoredModel,
    stored: StoredModel | None,
    tokenizer: ErnieTokenizer,
    token_counts: NDArray[np.int64],
) -> tuple[ErnieModelForPretraining, list[int]]:
    """Build the student, and choose the teacher layer for each of its layers."""
    if len(tokenizer) > teacher.config.vocab_size:
        raise InputError(
            f"The vocabulary has {len(tokenizer)} entries, but the teacher's vocab_size is "
            f"{teacher.config.vocab_size}. Name the teacher's own with --vocab."
        )
    depth = teacher.config.num_hidden_layers
    if options.student_layers:
        layers = layer_map(depth, options.student_layers, options.layer_map)
        logger.info("The student starts as a copy of those teacher layers that it learns from.")
        return start.load_model(with_layers(teacher, layers), tokenizer, options), layers
    config = stored.config if stored else start.new_config(tokenizer, options)
    layers = layer_map(depth, config.num_hidden_layers, options.layer_map)
    if stored:
        return start.load_model(stored, tokenizer, options), layers
    if not options.reuse_embeddings:
        return start.new_model(config, token_counts, options), layers
    weights = starting_weights(config, teacher, token_counts, options.init == "local", options.seed)
    return ErnieModelForPretraining(config, weights=weights, seed=0), layers


def make_teacher(stored: StoredModel, student: ErnieConfig) -> Teacher:
    """Build the teacher with the student's number of word rows, as either table may have spare ones."""
    resized = with_vocab_size(stored, student.vocab_size, spare_logit=HIDDEN_KEY_BIAS)
    return Teacher(language_network(resized), has_word_head=stored.has("MLM head"))

"""The teacher, the layer map and the student's starting weights, checked against each other."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from paddle import Tensor

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.cut_student import SAMPLE_BATCH, Cut, cut_student
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.jobs.language import starting_model as start
from ernie_pt.jobs.language.corpora import Corpora
from ernie_pt.jobs.language.run_recipe import ResolvedRecipe
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, Sequences
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.cutting import spread_layers
from ernie_pt.model.formats import StoredModel, read_model
from ernie_pt.model.formats.task_heads import TASKS_FILE
from ernie_pt.model.init.cut_matching import takes_matching_head, with_matching_head
from ernie_pt.model.init.from_teacher import starting_weights
from ernie_pt.model.nn.inference import language_network
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.surgery import with_layers, with_vocab_size
from ernie_pt.objectives.distill.teacher import Teacher
from ernie_pt.runs.state import RunState
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.batch import Batch
from propeller_data.protocol import Share, Stream

logger = logging.getLogger(__name__)


def read_teacher(options: DistillOptions) -> StoredModel:
    """Read the teacher, and check that it suits the options."""
    stored, name = read_model(options.teacher), options.teacher
    if stored.folder and stored.folder.resolve() == options.save_dir.resolve():
        raise InputError(f"The student would replace its teacher in {name}. Choose another --save_dir.")
    if stored.published_head or (stored.folder and (stored.folder / TASKS_FILE).is_file()):
        logger.warning(
            "%s is fine-tuned, and this student will not have its task. For a fast model that does, "
            "use ernie-pt compress.",
            name,
        )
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
        return spread_layers(teacher_depth, student_depth)
    if len(given) != student_depth or any(low >= high for low, high in pairwise([-1, *given, teacher_depth])):
        raise InputError(
            f"--layer_map is {' '.join(map(str, given)) or 'empty'}, but must be {student_depth} rising "
            f"numbers from 0 to {teacher_depth - 1}, one for each student layer."
        )
    return list(given)


def cut_teacher(
    options: DistillOptions, teacher: StoredModel, stream: Stream, saved: RunState | None, for_timing: bool
) -> Cut | None:
    """Make the student of `--speedup`, which keeps the teacher's states at the first batches' targets."""
    if not options.speedup:
        return None
    set_threads(options.threads)
    encoder = language_network(teacher)

    def outputs(batch: Batch, embedded: Tensor, rows: Sequences) -> Tensor:
        return encoder.encode_embedded(embedded, rows, np.union1d(rows.starts, batch.target_positions))

    with closing(stream.open(Share(SAMPLE_BATCH, SAMPLE_BATCH))) as steps:
        batches = (step.batches[0] for step in steps)
        return cut_student(
            teacher, encoder, outputs, batches, options.speedup, options.seed, saved, for_timing
        )


@dataclass(frozen=True)
class Student:
    network: ErnieModelForPretraining
    config: ErnieConfig
    """That of the saved model, which has dropout even if the run has none."""
    layer_map: list[int]
    matches: bool = False
    """Whether it starts with a matching head, which needs the side losses."""


def loaded_student(
    options: DistillOptions,
    teacher: StoredModel,
    stored: StoredModel | None,
    cut: Cut | None,
    tokenizer: ErnieTokenizer,
    resolved: ResolvedRecipe,
) -> Student:
    """Build a student from a cut, from a stored model, or else from a copy of some teacher layers."""
    depth, matches = teacher.config.num_hidden_layers, False
    if cut:
        stored, layers = cut.student, layer_map(depth, len(cut.goals), options.layer_map or cut.goals)
        has_lost_heads = stored.config.num_attention_heads < teacher.config.num_attention_heads
        if matches := resolved.recipe.matching and has_lost_heads and takes_matching_head(stored.config):
            logger.info("Two of its heads are rewritten, to find and count the words that segments share.")
            weights = with_matching_head(stored.weights, stored.config, cut.weakest_heads, options.seed)
            stored = replace(stored, weights=weights)
    elif stored:
        layers = layer_map(depth, stored.config.num_hidden_layers, options.layer_map)
    else:
        layers = layer_map(depth, options.student_layers or depth, options.layer_map)
        stored = with_layers(teacher, layers)
        logger.info("The student starts as a copy of those teacher layers that it learns from.")
    config = start.adapted(stored.config, tokenizer, options)
    network = start.load_model(replace(stored, config=resolved.in_training(config)), tokenizer, options)
    return Student(network, config, layers, matches)


def new_student(
    options: DistillOptions,
    teacher: StoredModel,
    corpora: Corpora,
    tokenizer: ErnieTokenizer,
    resolved: ResolvedRecipe,
) -> Student:
    """Build a student as its recipe says, with the teacher's word vectors in place of the text's."""
    config, recipe = start.new_config(tokenizer, options), resolved.recipe
    layers = layer_map(teacher.config.num_hidden_layers, config.num_hidden_layers, options.layer_map)
    shape, matches = resolved.in_training(config), start.matches(config, options, recipe)
    if not options.reuse_embeddings:
        return Student(
            start.model_of_recipe(shape, corpora, tokenizer, options, recipe), config, layers, matches
        )
    local, free_summary = options.init == "local", bool(recipe.meaning_tokens)
    weights = starting_weights(
        shape, teacher, corpora.token_counts, local, options.seed, free_summary=free_summary
    )
    # Tables that are copied whole leave no dimensions for the head's codes.
    if matches := matches and config.table_width != teacher.config.table_width:
        start.add_matching(weights, shape, tokenizer, options.seed)
    return Student(ErnieModelForPretraining(shape, weights=weights, seed=0), config, layers, matches)


def check_vocab_size(teacher: StoredModel, tokenizer: ErnieTokenizer) -> None:
    """Refuse a vocabulary that the teacher's tables have no room for."""
    if len(tokenizer) > teacher.config.vocab_size:
        raise InputError(
            f"The vocabulary has {len(tokenizer)} entries, but the teacher's vocab_size is "
            f"{teacher.config.vocab_size}. Name the teacher's own with --vocab."
        )


def make_teacher(stored: StoredModel, student: ErnieConfig) -> Teacher:
    """Build the teacher with the student's number of word rows, as either table may have spare ones."""
    resized = with_vocab_size(stored, student.vocab_size, spare_logit=HIDDEN_KEY_BIAS)
    return Teacher(language_network(resized), has_word_head=stored.has("MLM head"))

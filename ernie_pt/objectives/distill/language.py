"""The end-to-end stage of distillation: pretraining, with the teacher's predictions as a second label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import paddle
from paddle import Tensor

from ernie_pt.kernels.device import upload_together
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.word_head import WordHead
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.flops import TRAINING, encoder_flops, word_head_flops
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining, word_head
from ernie_pt.objectives.distill.layers import LAYER_TERMS, LayerLosses, named_terms
from ernie_pt.objectives.distill.teacher import Teacher, final_states, run_layers
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.train.objective import Term
from propeller_data.batch import Batch


@dataclass(frozen=True)
class Joint:
    """The layer losses during the end-to-end stage: their mean over the layers, times `weight`."""

    losses: LayerLosses
    layer_map: Sequence[int]
    weight: float


class DistillObjective(LanguageObjective):
    """Mixes `mlm_loss`, against the true word as in pretraining, with `soft_loss`, against the teacher.

    In eval mode it also reports the teacher's own scores, and how often the two pick the same word.
    """

    def __init__(
        self,
        student: ErnieModelForPretraining,
        teacher: Teacher,
        *,
        truth_ratio: float,
        temperature: float = 1.0,
        joint: Joint | None = None,
        **language: Any,
    ) -> None:
        super().__init__(student, **language)
        self._teacher, self._truth_ratio, self._temperature = teacher, truth_ratio, temperature
        self._joint = joint
        if joint:
            self.losses = joint.losses  # as a sublayer, so that its projections are trained and reduced

    def trained_parameters(self) -> list[Tensor]:
        return [*self.used_parameters().values(), *(self.losses.parameters() if self._joint else [])]

    def terms(self, step: int) -> dict[str, Term]:
        terms = super().terms(step) | {"mlm_loss": Term("targets", self._truth_ratio)}
        if self._truth_ratio < 1:
            # A temperature divides the gradient by its square.
            terms["soft_loss"] = Term("targets", (1 - self._truth_ratio) * self._temperature**2)
        if self._joint:
            terms |= dict.fromkeys(LAYER_TERMS, Term("tokens", self._joint.weight))
        if self._reports_teacher:
            terms |= dict.fromkeys(("teacher_mlm_loss", "teacher_mlm_accuracy", "agreement"), Term("targets"))
        return terms

    @property
    def _reports_teacher(self) -> bool:
        return not self.training and self._teacher.has_word_head

    def flops(self, batch: Batch) -> float:
        """Count both models' passes. Layer losses make both last layers run at every token."""
        student, teacher, targets = self.model.config, self._teacher.model.config, len(batch.target_ids)
        words = word_head_flops(teacher, targets) if self._truth_ratio < 1 else 0.0
        if not self._joint:
            encoder = encoder_flops(teacher, batch.lengths, targets) if words else 0.0
            return super().flops(batch) + encoder + words
        own = encoder_flops(student, batch.lengths) + word_head_flops(student, targets)
        return TRAINING * own + encoder_flops(teacher, batch.lengths) + words

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        rows, student, questions = Sequences(batch.lengths), self.model, self._questions(batch)
        read = self.read_positions(batch, rows, questions)
        own = replace(batch, type_ids=questions.type_ids) if questions else batch
        layer_map = self._joint.layer_map if self._joint else []
        targets = batch.target_positions if self._truth_ratio < 1 or self._reports_teacher else None
        goals, teacher_head = self._teacher.teach(batch, rows, layer_map, targets)
        sums = {}
        if self._joint:
            outputs = run_layers(student, own, rows, range(len(goals)), is_tied=True)
            each = [self.losses(layer, outputs[layer], goal, rows) for layer, goal in enumerate(goals)]
            sums = named_terms(paddle.add_n(each) / len(each))
            states = final_states(student, outputs[-1], read)
        else:
            embedded = student.embed(own.token_ids, own.type_ids, rows.positions, is_tied=True)
            states = student.encode_embedded(embedded, rows, read)
        states, side_sums = self._side_sums(states, questions)
        target_ids, *pair_labels = upload_together(self._labels(batch))
        states, pair_sums = self._split_pairs(batch, states, *pair_labels)
        goal = teacher_head if self._truth_ratio < 1 else None
        losses = ACTIVE.word_losses(
            word_head(student, states), target_ids, goal, self._temperature, with_best=not self.training
        )
        if teacher_head and losses.best is not None:
            sums |= _teacher_sums(teacher_head, losses.best, target_ids)
        return self._word_sums(batch, losses) | pair_sums | sums | side_sums


def _teacher_sums(head: WordHead, student_best: Tensor, labels: Tensor) -> dict[str, Tensor]:
    losses = ACTIVE.word_losses(head, labels, with_best=True)
    return {
        "teacher_mlm_loss": losses.hard.sum(),
        "teacher_mlm_accuracy": paddle.equal(losses.best, labels).astype("float32").sum(),
        "agreement": paddle.equal(losses.best, student_best).astype("float32").sum(),
    }

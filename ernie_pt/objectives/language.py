"""Predicting masked or next words, and the order of two segments."""

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload_together
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.word_head import WordLosses
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import flops
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining, word_head
from ernie_pt.model.tensors import HEADS, PAIR_HEAD, Weights
from ernie_pt.objectives.matching import Matching, Questions
from ernie_pt.objectives.sampled_words import WordSampler
from ernie_pt.objectives.whole_words import WholeWords
from ernie_pt.train.objective import Objective, Term
from propeller_data.batch import NO_PAIR, Batch


def at_least_one(targets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give a batch without targets one, of weight 0, since each rank must give the word head a gradient."""
    return targets if len(targets) else np.zeros(1, np.int64)


class LanguageObjective(Objective):
    """The word loss, of masked and causal models alike, and the pair loss.

    In eval mode it also reports the loss at `[MASK]` alone, where the answer is never in view, and beside it
    the loss of guessing from `log_frequencies`. The side heads and `sampler` take part only in training.
    """

    def __init__(
        self,
        model: ErnieModelForPretraining,
        *,
        mask_id: int,
        pairs: bool,
        pair_weight: float = 1.0,
        pair_warmup_steps: int = 0,
        log_frequencies: NDArray[np.float32] | None = None,
        matching: Matching | None = None,
        sampler: WordSampler | None = None,
        whole_words: WholeWords | None = None,
    ) -> None:
        super().__init__()
        self.model, self.pairs, self.matching, self._sampler = model, pairs, matching, sampler
        self.whole_words = whole_words
        self._mask_id, self._log_frequencies = mask_id, log_frequencies
        self._pair_weight, self._pair_warmup_steps = pair_weight, pair_warmup_steps

    def network(self) -> nn.Layer:
        """Give the layer that a checkpoint holds: the model, or this objective if it has more to train."""
        return self.model if len(list(self.children())) == 1 else self

    def used_parameters(self) -> dict[str, Tensor]:
        """List the parameters that the loss reaches, by their path in `network`."""
        idle = {id(each) for path, each in self.model.named_parameters() if path in self.idle_tensors()}
        return {path: each for path, each in self.network().named_parameters() if id(each) not in idle}

    def trained_weights(self) -> Weights:
        """Give the weights of the model that the run saves."""
        return self.model.weights()

    def begin_step(self, step: int) -> None:
        if self._sampler:
            self._sampler.draw(step)

    def terms(self, step: int) -> dict[str, Term]:
        terms = {"mlm_loss": Term("targets", 1.0)}
        if not self.training:
            terms["mlm_accuracy"] = Term("targets")
            if not self.model.config.causal:
                terms["mask_loss"] = Term("hidden")
            if self._log_frequencies is not None:
                terms["frequency_loss"] = Term("hidden")
        if self.pairs:
            ramp = min((step + 1) / max(self._pair_warmup_steps, 1), 1.0)
            terms |= {"pair_loss": Term("pairs", self._pair_weight * ramp), "pair_accuracy": Term("pairs")}
        for heads in self._side_heads():
            terms |= heads.terms()
        return terms

    def counts(self, batch: Batch) -> dict[str, float]:
        return {
            "tokens": len(batch.token_ids),
            "targets": len(batch.target_ids),
            "hidden": int(self._is_hidden(batch).sum()),
            "pairs": int((batch.pair_labels != NO_PAIR).sum()),
            **{name: count for heads in self._side_heads() for name, count in heads.counts(batch).items()},
        }

    def flops(self, batch: Batch) -> float:
        config, targets = self.model.config, len(batch.target_ids)
        reads = targets + self.pairs * len(batch.lengths)
        reads += sum(
            len(heads.questions(batch).reads) for heads in (self.matching, self.whole_words) if heads
        )
        encoder = flops.encoder_flops(config, batch.lengths, reads)
        return flops.TRAINING * (encoder + self._word_flops(batch))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        rows, model, questions = Sequences(batch.lengths), self.model, self._questions(batch)
        ids = (batch.token_ids, questions.type_ids if questions else batch.type_ids, rows.positions)
        model.check_ids(*ids)
        asked = self.whole_words.questions(batch) if self.whole_words and self.training else None
        reads = np.concatenate(
            [self.read_positions(batch, rows, questions), *([asked.reads] if asked else [])]
        )
        words, types, positions, read, bounds, target_ids, *pair_labels = upload_together(
            [*ids, reads, rows.bounds, *self._labels(batch)]
        )
        rows.device_bounds = bounds.astype("int32")
        embedded = model.embed_checked(words, types, positions, is_tied=True)
        states, character_sums = model.encode_embedded(embedded, rows, read), {}
        if self.whole_words and asked:
            states, character_states = paddle.split(states, [-1, len(asked.reads)])
            character_sums = self.whole_words(character_states, asked)
        states, side_sums = self._side_sums(states, questions)
        states, pair_sums = self._split_pairs(batch, states, *pair_labels)
        if self._sampler and self._samples(batch):
            losses = self._sampler.scores(model, states, batch.target_ids).losses()
        else:
            losses = ACTIVE.word_losses(word_head(model, states), target_ids, with_best=not self.training)
        return self._word_sums(batch, losses) | pair_sums | side_sums | character_sums

    def read_positions(
        self, batch: Batch, rows: Sequences, questions: Questions | None = None
    ) -> NDArray[np.int64]:
        """List the tokens whose last states are read: targets, each row's first, and the side heads'."""
        targets = at_least_one(batch.target_positions)
        return np.concatenate(
            [targets, *[rows.starts] * self.pairs, *([questions.reads] if questions else [])]
        )

    def _side_heads(self) -> list[Matching | WholeWords]:
        return [heads for heads in (self.matching, self.whole_words) if heads and self.training]

    def _side_sums(self, states: Tensor, questions: Questions | None) -> tuple[Tensor, dict[str, Tensor]]:
        """Run the matching heads on their states, which come last, and give back the others."""
        if not (self.matching and questions):
            return states, {}
        states, side_states = paddle.split(states, [-1, len(questions.reads)])
        return states, self.matching(self.model, side_states, questions)

    def _split_pairs(
        self, batch: Batch, states: Tensor, classes: Tensor, is_labelled: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Run the pair head on its states, which come last, and give back those at the targets."""
        if not self.pairs:
            return states, {}
        states, first_states = paddle.split(states, [-1, len(batch.lengths)])
        return states, self._pair_sums(first_states, classes, is_labelled.astype("float32"))

    def _samples(self, batch: Batch) -> bool:
        """Tell whether a sampler, if there is one, stands in for the whole vocabulary in this pass."""
        return self.training and len(batch.target_ids) > 0

    def _word_sums(self, batch: Batch, losses: WordLosses) -> dict[str, Tensor]:
        if not len(batch.target_ids):
            return {"mlm_loss": losses.hard.sum() * 0}
        sums = {"mlm_loss": losses.hard.sum()}
        if losses.soft is not None:
            sums["soft_loss"] = losses.soft.sum()
        if losses.best is not None:
            sums |= self._held_out_sums(batch, losses.best.numpy(), losses.hard.numpy())
        return sums

    def _word_flops(self, batch: Batch) -> float:
        columns = len(self._sampler) if self._sampler else None
        return flops.word_head_flops(self.model.config, len(batch.target_ids), columns)

    def _questions(self, batch: Batch) -> Questions | None:
        return self.matching.questions(batch) if self.matching and self.training else None

    def idle_tensors(self) -> tuple[str, ...]:
        """Name the model's tensors that the loss does not reach."""
        if self.pairs:
            return ()
        pools = self.matching and self.matching.has_segments
        return PAIR_HEAD.tensors if pools else HEADS["pooler"] + PAIR_HEAD.tensors

    def _labels(self, batch: Batch) -> list[np.ndarray]:
        """List the words to predict, each row's class for the pair head, and whether the row has one."""
        in_order, pairs = self.model.config.in_order_label, batch.pair_labels
        return [
            at_least_one(batch.target_ids),
            np.where(pairs == 1, in_order, 1 - in_order),
            pairs != NO_PAIR,
        ]

    def _pair_sums(self, first_states: Tensor, classes: Tensor, labelled: Tensor) -> dict[str, Tensor]:
        logits = self.model.pair_logits(self.model.pool(first_states))
        return {
            "pair_loss": (ACTIVE.cross_entropy(logits, classes) * labelled).sum(),
            "pair_accuracy": ((logits.argmax(axis=-1) == classes).astype("float32") * labelled).sum(),
        }

    def _held_out_sums(
        self, batch: Batch, best: NDArray[np.int64], losses: NDArray[np.float32]
    ) -> dict[str, Tensor]:
        hidden = self._is_hidden(batch)
        sums = {"mlm_accuracy": (best == batch.target_ids).sum()}
        if not self.model.config.causal:
            sums["mask_loss"] = losses[hidden].sum()
        if self._log_frequencies is not None:
            sums["frequency_loss"] = -self._log_frequencies[batch.target_ids[hidden]].sum()
        return {name: paddle.to_tensor(float(value)) for name, value in sums.items()}

    def _is_hidden(self, batch: Batch) -> NDArray[np.bool_]:
        """Tell, for each target, whether the input gives no hint of it."""
        return (batch.token_ids[batch.target_positions] == self._mask_id) | self.model.config.causal

"""Replaced-token detection: ELECTRA's generator and discriminator, with DeBERTaV3's sharing of tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.device import upload, upload_together
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import flops
from ernie_pt.model.nn import embeddings
from ernie_pt.model.nn.encoder import new_head
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.surgery import with_first_layers
from ernie_pt.model.tensors import HEADS, POSITION_TABLE, WORD_TABLE, Weights
from ernie_pt.objectives.language import LanguageObjective, at_least_one
from ernie_pt.objectives.sampled_words import WordScores
from ernie_pt.train.objective import Term
from propeller_data.batch import Batch

_DETECTION_WEIGHT = 10.0
_SHARED_TABLES = (WORD_TABLE, POSITION_TABLE)


class ReplacedTokens(LanguageObjective):
    """A generator fills the masks, and the model says of every token whether it is still the original.

    The generator starts as the first half of the model's layers, and the `mlm_*` terms are its own. It owns
    the word and position tables. The model reads them without a gradient, and trains a difference to them.
    """

    def __init__(self, model: ErnieModelForPretraining, **settings: Any) -> None:
        super().__init__(model, **settings)
        config = model.config
        whole = StoredModel(replace(config, has_pooler=False, pooler_input="first"), model.weights(), None)
        half = with_first_layers(whole, max(config.num_hidden_layers // 2, 1))
        self.generator = ErnieModelForPretraining(half.config, weights=half.weights, seed=0)
        self.generator.encoder_stack.recompute = model.encoder_stack.recompute
        for name, table in model.named_parameters():
            if name in _SHARED_TABLES:
                table.set_value(paddle.zeros_like(table))
        self.detector_dense = new_head(config.hidden_size, config.hidden_size)
        self.detector = new_head(config.hidden_size, 1)

    def trained_weights(self) -> Weights:
        """Give the discriminator with whole tables, and without the word head that it never trained."""
        weights, shared = self.model.weights(), self.generator.weights()
        weights |= {name: weights[name] + shared[name] for name in _SHARED_TABLES if name in weights}
        return {name: array for name, array in weights.items() if name not in HEADS["MLM head"]}

    def terms(self, step: int) -> dict[str, Term]:
        """`rtd_caught` over `rtd_replaced`, which are both shares of all tokens, is the recall."""
        own = {"rtd_loss": Term("tokens", _DETECTION_WEIGHT)}
        return super().terms(step) | own | dict.fromkeys(("rtd_replaced", "rtd_caught"), Term("tokens"))

    def flops(self, batch: Batch) -> float:
        config = self.model.config
        generator = flops.encoder_flops(self.generator.config, batch.lengths, len(batch.target_ids))
        head = 2.0 * len(batch.token_ids) * config.hidden_size**2
        discriminator = flops.encoder_flops(config, batch.lengths) + head
        return flops.TRAINING * (generator + self._word_flops(batch) + discriminator)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        rows, questions = Sequences(batch.lengths), self._questions(batch)
        model, generator, targets = self.model, self.generator, batch.target_positions
        ids = (batch.token_ids, questions.type_ids if questions else batch.type_ids, rows.positions)
        model.check_ids(*ids)
        read = at_least_one(targets)
        masked, types, positions, originals, read, starts, target_ids, classes, is_labelled = upload_together(
            [*ids, batch.unmasked_ids(), read, rows.starts, *self._labels(batch)]
        )
        embedded = generator.embed_checked(masked, types, positions, is_tied=True)
        states = generator.encode_embedded(embedded, rows, read)
        if self._sampler and self._samples(batch):
            scores = self._sampler.scores(generator, states, batch.target_ids)
        else:  # the draw needs every logit
            scores = WordScores(generator.word_logits(states), target_ids)
        sums = self._word_sums(batch, scores.losses(with_best=not self.training))

        words = originals
        with paddle.no_grad():
            if len(targets):
                drawn = draw_words(scores, target_ids, upload(row_noise(batch, rows)[targets]))
                words = paddle.scatter(originals, read, drawn)
        embedded = embeddings.embed(model, words, types, positions, ACTIVE, borrowed=generator)
        states = model.encode_embedded(embedded, rows)
        sums |= self._detection_sums(states, (words != originals).astype("float32"))
        if self.pairs:
            sums |= self._pair_sums(paddle.gather(states, starts), classes, is_labelled.astype("float32"))
        if self.matching and questions:
            sums |= self.matching(model, paddle.gather(states, upload(questions.reads)), questions)
        if self.whole_words and self.training:
            asked = self.whole_words.questions(batch)
            sums |= self.whole_words(paddle.gather(states, upload(asked.reads)), asked)
        return sums

    def _detection_sums(self, states: Tensor, is_replaced: Tensor) -> dict[str, Tensor]:
        dense = self.detector_dense
        hidden = ACTIVE.linear_activation(states, dense.weight, dense.bias, self.model.config.hidden_act)
        logits = self.detector(hidden).astype("float32").flatten()
        return {
            "rtd_loss": F.binary_cross_entropy_with_logits(logits, is_replaced, reduction="sum"),
            "rtd_replaced": is_replaced.sum(),
            "rtd_caught": ((logits > 0).astype("float32") * is_replaced).sum(),
        }

    def idle_tensors(self) -> tuple[str, ...]:
        return super().idle_tensors() + HEADS["MLM head"]


def row_noise(batch: Batch, rows: Sequences) -> NDArray[np.float32]:
    """Draw a number in [0, 1) for each token, seeded by its masked row, so that no batching changes it."""
    seeds = np.split(batch.token_ids.astype(np.uint32), rows.starts[1:])
    return np.concatenate([np.random.default_rng(seed).random(len(seed), np.float32) for seed in seeds])


def draw_words(scores: WordScores, true_words: Tensor, noise: Tensor) -> Tensor:
    """Sample a word from each row's softmax, by where its `noise` falls among the summed chances."""
    sums = F.softmax(scores.logits.astype("float32")).cumsum(axis=-1)
    columns = paddle.searchsorted(sums, noise.unsqueeze(1) * sums[:, -1:]).flatten()
    if scores.words is None:
        return columns
    return paddle.where(columns == scores.labels, true_words, paddle.gather(scores.words, columns))

"""The objective of fine-tuning: each task's own loss, soft labels, SMART, and masked words on the side."""

from collections.abc import Sequence

from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import flops
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.objectives.supervised.losses import LOSSES
from ernie_pt.objectives.supervised.options import SmartOptions
from ernie_pt.objectives.supervised.smart import frozen, worst_change
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.types.table import type_of
from ernie_pt.train.objective import Objective, Term
from propeller_data.batch import Batch


class TaskObjective(Objective):
    """The losses of all a run's tasks. A step holds one task, so the others count 0 and drop out."""

    def __init__(
        self,
        model: MultiTaskModel,
        entries: Sequence[TaskEntry],
        smart: SmartOptions,
        language: LanguageObjective | None = None,
    ) -> None:
        super().__init__()
        self.model, self.language, self._smart = model, language, smart
        self._entries = {entry.task.name: entry for entry in entries}

    def terms(self, step: int) -> dict[str, Term]:
        terms = {"task_loss": Term("labels", 1.0), "kd_loss": Term("soft labels", 1.0)}
        terms["adv_loss"] = Term("changed rows", self._smart.adv_alpha)
        if len(self._entries) > 1:
            terms |= {f"train_{name.lower()}_loss": Term(f"labels of {name}") for name in self._entries}
        return terms | (self.language.terms(step) if self.language else {})

    def counts(self, batch: TaskBatch | Batch) -> dict[str, float]:
        if isinstance(batch, Batch):
            return self.language.counts(batch) if self.language else {}
        kind, features = type_of(self._entries[batch.task].task), len(batch.read_counts)
        labels = LOSSES[kind.loss](batch).count_labels()
        return {
            "tokens": len(batch.token_ids),
            "labels": labels,
            f"labels of {batch.task}": labels,
            "soft labels": 0 if batch.soft_targets is None else features,
            "changed rows": features if self._smart.adv_train and kind.takes_smart else 0,
        }

    def flops(self, batch: TaskBatch | Batch) -> float:
        """Count the operations as if every layer were trained, and without SMART's extra passes."""
        if isinstance(batch, Batch):
            return self.language.flops(batch) if self.language else 0.0
        config = self.model.encoder.config
        return flops.TRAINING * flops.encoder_flops(config, batch.lengths, len(batch.reads))

    def forward(self, batch: TaskBatch | Batch) -> dict[str, Tensor]:
        if isinstance(batch, Batch):
            return self.language(batch) if self.language else {}
        entry, rows = self._entries[batch.task], Sequences(batch.lengths)
        kind = type_of(entry.task)
        weights = entry.class_weights if isinstance(entry.class_weights, dict) else {}
        loss = LOSSES[kind.loss](batch, weights.values())

        def logits_of(embedded: Tensor) -> Tensor:
            return loss.arrange(self.model(entry.task.name, embedded, rows, batch.reads))

        embedded = self.model.embed(batch.token_ids, batch.type_ids, rows)
        logits = logits_of(embedded)
        sums = {"task_loss": loss.of_labels(logits)}
        reported = {f"train_{batch.task.lower()}_loss": sums["task_loss"].detach()}
        if batch.soft_targets is not None:
            soft_targets = upload(batch.soft_targets.reshape(len(batch.reads), -1))
            sums["kd_loss"] = loss.of_soft_labels(entry.kd_loss, logits, soft_targets)
        if self._smart.adv_train and kind.takes_smart:
            search, clean = loss.search_divergence, logits.detach()
            with frozen(self.model):
                change = worst_change(
                    embedded, rows, lambda x: loss.distance(search, logits_of(x), clean), self._smart
                )
            if change is not None:
                sums["adv_loss"] = loss.distance(entry.adv_loss, logits, logits_of(embedded + change))
        sums = {name: value * batch.weight for name, value in sums.items()}
        return sums | reported if len(self._entries) > 1 else sums

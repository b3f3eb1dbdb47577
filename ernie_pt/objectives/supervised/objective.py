"""The losses of fine-tuning: each task's own, soft labels, SMART, and masked words on the side."""

from collections.abc import Sequence

import numpy as np
import paddle.nn.functional as F
from paddle import Tensor

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, Sequences
from ernie_pt.model import flops
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.objectives.supervised.divergences import divergence
from ernie_pt.objectives.supervised.options import SmartOptions
from ernie_pt.objectives.supervised.smart import frozen, worst_change
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.task import ROW_TYPES, TaskEntry
from ernie_pt.train.objective import Objective, Term
from propeller_data.batch import Batch

_LEAST_CHANCE = 1e-12


class TaskObjective(Objective):
    """Each step holds one task, so the counts of the others are 0 and their terms drop out."""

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
        task_type, rows = self._entries[batch.task].task.task_type, len(batch.read_counts)
        labels = len(batch.reads) if task_type == "tagging" else rows
        return {
            "tokens": len(batch.token_ids),
            "labels": labels,
            f"labels of {batch.task}": labels,
            "soft labels": 0 if batch.soft_targets is None else rows,
            "changed rows": rows if self._smart.adv_train and task_type in ROW_TYPES else 0,
        }

    def flops(self, batch: TaskBatch | Batch) -> float:
        """As if every layer were trained, and without SMART's extra passes."""
        if isinstance(batch, Batch):
            return self.language.flops(batch) if self.language else 0.0
        config = self.model.encoder.config
        return flops.TRAINING * flops.encoder_flops(config, batch.lengths, len(batch.reads))

    def forward(self, batch: TaskBatch | Batch) -> dict[str, Tensor]:
        if isinstance(batch, Batch):
            return self.language(batch) if self.language else {}
        entry, rows = self._entries[batch.task], Sequences(batch.lengths)
        head = _Head(self.model, entry, batch, rows)
        embedded = self.model.embed(batch.token_ids, batch.type_ids, rows)
        logits = head.logits(embedded)
        sums = {"task_loss": head.label_loss(logits)}
        reported = {f"train_{batch.task.lower()}_loss": sums["task_loss"].detach()}
        if batch.soft_targets is not None:
            sums["kd_loss"] = head.soft_loss(logits, batch.soft_targets)
        if self._smart.adv_train and entry.task.task_type in ROW_TYPES:
            search, clean = "mse" if entry.task.task_type == "regression" else "nskl", logits.detach()
            with frozen(self.model):
                change = worst_change(
                    embedded, rows, lambda x: head.distance(search, head.logits(x), clean), self._smart
                )
            if change is not None:
                sums["adv_loss"] = head.distance(entry.adv_loss, logits, head.logits(embedded + change))
        sums = {name: value * batch.weight for name, value in sums.items()}
        return sums | reported if len(self._entries) > 1 else sums


class _Head:
    """One task's head on one batch. Its logits have a row for each choice that is made."""

    def __init__(self, model: MultiTaskModel, entry: TaskEntry, batch: TaskBatch, rows: Sequences) -> None:
        self._model, self._entry, self._batch, self._rows = model, entry, batch, rows
        self._type, self._groups = entry.task.task_type, Sequences(batch.read_counts)

    def logits(self, embedded: Tensor) -> Tensor:
        """Ranking chooses among a query's candidates; a span, its start and then its end among tokens."""
        logits = self._model(self._batch.task, embedded, self._rows, self._batch.reads)
        if self._type not in ("ranking", "span"):
            return logits
        return self._grouped(logits, HIDDEN_KEY_BIAS)

    def label_loss(self, logits: Tensor) -> Tensor:
        targets = upload(self._batch.targets)
        if self._type == "regression":
            return (logits.flatten() - targets).square().sum()
        if self._type == "ranking":
            return -(self._grouped(targets.unsqueeze(1), 0.0) * F.log_softmax(logits)).sum()
        return reference.cross_entropy(logits, targets).sum() / (2 if self._type == "span" else 1)

    def soft_loss(self, logits: Tensor, soft_targets: np.ndarray) -> Tensor:
        soft = upload(soft_targets.reshape(len(self._batch.reads), -1))
        if self._type == "regression":
            return self.distance("mse", logits, soft)
        teacher = soft.clip(min=_LEAST_CHANCE).log()
        teacher = self._grouped(teacher, HIDDEN_KEY_BIAS) if self._type == "ranking" else teacher
        if self._entry.kd_loss == "mse":
            return self.distance("mse", F.softmax(logits), F.softmax(teacher))
        return self.distance(self._entry.kd_loss, logits, teacher)

    def distance(self, name: str, first: Tensor, second: Tensor) -> Tensor:
        widths = self._batch.read_counts if self._type == "ranking" else [first.shape[1]]
        return divergence(name, first, second, upload(np.array(widths, np.float32)))

    def _grouped(self, values: Tensor, padding: float) -> Tensor:
        """From [reads, outputs] to [features x outputs, most reads of a feature]."""
        is_real = upload(self._groups.is_real[:, :, None].astype(np.float32))
        padded = self._groups.pad(values) * is_real + padding * (1 - is_real)
        return padded.transpose([0, 2, 1]).reshape([-1, self._groups.longest])

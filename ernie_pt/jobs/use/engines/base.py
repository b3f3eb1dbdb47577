"""What the uses of a model ask of an engine. Ids go in and states come out as numpy arrays."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray

from ernie_pt.jobs.common.outputs import by_length, in_order, run_batches
from ernie_pt.model.pooling import States
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.types.base import Logits, Prediction

Ids = NDArray[np.int64]


class Engine(ABC):
    """A model that is ready to run."""

    @abstractmethod
    def running(self) -> AbstractContextManager[None]:
        """Give the context in which the other methods are called. Any thread may enter it."""

    @abstractmethod
    def states(self, rows: list[Ids], only_first: bool = False) -> list[States]:
        """Compute each row's last states, as [tokens, hidden], or only the one at its first token."""

    @abstractmethod
    def pooled(self, rows: list[Ids]) -> States:
        """Compute the pooler's output, as [rows, hidden]."""

    @abstractmethod
    def word_logits(self, row: Ids, places: Ids) -> Logits:
        """Score every word at some places of one row, as [places, vocabulary]."""

    @abstractmethod
    def head_outputs(self, batch: TaskBatch) -> Logits:
        """Compute the outputs of the batch's task at its reads."""

    def warm_up(self, row: Ids) -> None:  # noqa: B027
        """Do now whatever a first call would otherwise read from the disk or compile."""

    def predict(self, dataset: Dataset, shows_progress: bool = False) -> list[Prediction]:
        """Predict each example, in order."""
        with self.running():
            outputs = run_batches(self.head_outputs, dataset, by_length(dataset), shows_progress)
        return dataset.decode(in_order(dataset, outputs))

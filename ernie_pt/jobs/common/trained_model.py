"""A stored model made ready for use, with what its run says about the inputs that it has seen."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.model_folders import read_with_tokenizer
from ernie_pt.jobs.common.options import UseOptions
from ernie_pt.model.formats import StoredModel
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.tensors import head_shapes
from ernie_pt.runs.record import read_run
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.options import ExampleOptions


@dataclass
class TrainedModel:
    name: str
    stored: StoredModel
    tokenizer: ErnieTokenizer

    @classmethod
    def read(cls, options: UseOptions) -> "TrainedModel":
        return cls(str(options.model), *read_with_tokenizer(options.model, options.weights))

    @cached_property
    def network(self) -> ErnieModelForPretraining:
        """A head that was not stored is random, so ask `has` before using one."""
        network = ErnieModelForPretraining(self.stored.config, weights=self.stored.weights, seed=0)
        network.eval()
        return network

    def has(self, head: str) -> bool:
        """`head` is a name from `head_shapes`."""
        shapes = head_shapes(self.stored.config).get(head)
        return shapes is not None and shapes.keys() <= self.stored.weights.keys()

    @cached_property
    def example_settings(self) -> dict[str, Any]:
        """The `ExampleOptions` of the run that made the model, if the folder has its record."""
        given = read_run(self.stored.folder).get("options", {}) if self.stored.folder else {}
        return {
            each.name: given[each.name]
            for each in fields(ExampleOptions)
            if type(given.get(each.name)) is type(each.default)
        }

    def row_length(self, wanted: int | None, fallback: int | None = None) -> int:
        """By default the run's, since the positions past it may never have been trained."""
        limit = self.stored.config.max_position_embeddings
        if wanted and wanted > limit:
            raise InputError(f"--max_seqlen is {wanted}, but {self.name} has only {limit} positions.")
        usual = self.example_settings.get("max_seqlen", fallback or limit)
        return min(usual, limit) if wanted is None else wanted

"""The models of a comparison. All are checked at the start, but only one is in memory at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.compare import fingerprints
from ernie_pt.jobs.compare.checkpoint import is_checkpoint, open_checkpoint
from ernie_pt.jobs.compare.options import CompareOptions
from ernie_pt.jobs.finetune.model import adapted
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import all_shapes
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """A model without its weights."""

    name: str
    source: Path | None
    """The folder of the weights, or None for random ones."""
    config: ErnieConfig
    tokenizer: ErnieTokenizer
    fingerprint: str
    tokenizer_fingerprint: str

    def open(self, options: CompareOptions) -> TrainedModel:
        """Read or draw the weights. Refuse any but those that the scores will be stored under."""
        if self.source is None:
            weights = normal_weights(all_shapes(self.config), self.config.initializer_range, seed=0)
            return TrainedModel(self.name, StoredModel(self.config, weights, None), self.tokenizer)
        model = _open(str(self.source), options) if self.source.exists() else None
        if model is None or fingerprints.of_model(model.stored) != self.fingerprint:
            raise InputError(
                f"{self.name} has changed since the comparison began. Is it still training? Then give one "
                "of its checkpoints, and train with a --keep_checkpoints that keeps it."
            )
        return replace(model, tokenizer=self.tokenizer)


def read_candidates(options: CompareOptions) -> list[Candidate]:
    """Check each model in turn, and add random weights if they were asked for."""
    models = [_candidate(name, options) for name in options.models]
    return models + (_random_like(models) if options.random_weights else [])


def _candidate(name: str, options: CompareOptions) -> Candidate:
    model = _open(name, options)
    model.row_length(options.max_seqlen)  # refuses more than the model's positions
    return Candidate(
        name=name,
        source=Path(name) if Path(name).exists() else model.stored.folder,
        config=model.stored.config,
        tokenizer=model.tokenizer,
        fingerprint=fingerprints.of_model(model.stored),
        tokenizer_fingerprint=fingerprints.of_tokenizer(model.tokenizer),
    )


def _open(name: str, options: CompareOptions) -> TrainedModel:
    model = open_checkpoint(Path(name)) if is_checkpoint(Path(name)) else TrainedModel.open(name)
    return replace(model, stored=adapted(model.stored, options.for_finetuning(from_pretrained=name)))


def _random_like(models: Sequence[Candidate]) -> list[Candidate]:
    """Make a candidate with random weights for each distinct config and tokenizer."""
    found: dict[tuple[str, str], Candidate] = {}
    for model in models:
        config = fingerprints.of_config(model.config)
        twin = replace(model, name=f"random like {model.name}", source=None, fingerprint=f"random {config}")
        found.setdefault((config, model.tokenizer_fingerprint), twin)
    return list(found.values())

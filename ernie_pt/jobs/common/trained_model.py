"""Opens a trained model: its weights, tokenizer and task heads, and the settings of its run."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ernie_pt.errors import InputError
from ernie_pt.model.formats import StoredModel, read_model
from ernie_pt.model.formats.onnx_folder import OnnxModel, is_onnx_folder, read_onnx_model
from ernie_pt.model.formats.sentence_modules import tokenizer_length
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.objectives.pretraining import OBJECTIVES
from ernie_pt.runs.record import read_run
from ernie_pt.tasks.heads import read_heads
from ernie_pt.tasks.published import heads_by_type
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.options import ExampleOptions

if TYPE_CHECKING:
    from ernie_pt.model.nn.pretraining import ErnieModelForPretraining


@dataclass
class TrainedModel:
    name: str
    stored: StoredModel
    tokenizer: ErnieTokenizer

    @classmethod
    def open(cls, name: str | Path, weights: Path | None = None) -> "TrainedModel":
        """Read a folder or a published model with its tokenizer. The file `weights` replaces its own."""
        return cls._with_tokenizer(name, read_model(name, weights))

    @classmethod
    def open_to_run(cls, name: str | Path, weights: Path | None = None) -> "TrainedModel":
        """Do as `open` does, but take an ONNX export too. That has no `network`, so it needs an engine."""
        if weights is None and is_onnx_folder(name):
            return cls._with_tokenizer(name, read_onnx_model(Path(name)))
        return cls.open(name, weights)

    @classmethod
    def _with_tokenizer(cls, name: str | Path, stored: StoredModel) -> "TrainedModel":
        tokenizer = ErnieTokenizer.from_pretrained(stored.folder or name)
        if len(tokenizer) > stored.config.vocab_size:
            raise InputError(
                f"{name}: the vocabulary has {len(tokenizer):,} entries, but the model has only "
                f"{stored.config.vocab_size:,} word vectors. Restore the vocabulary that it was trained with."
            )
        return cls(str(name), stored, tokenizer)

    @cached_property
    def network(self) -> "ErnieModelForPretraining":
        """The encoder with its pretraining heads. One that was not stored is random, so ask `has` first."""
        from ernie_pt.model.nn.inference import language_network  # exports need no Paddle

        return language_network(self.stored)

    @cached_property
    def heads(self) -> dict[str, TaskHead]:
        """The fine-tuned heads, by task. A published head is called after the first type that it serves."""
        published = dict(list(self.published_heads.items())[:1])
        return published or {name: head for name, head in self._own_heads.items() if head.use != "vectors"}

    @property
    def embedding_tasks(self) -> dict[str, TaskHead]:
        """The tasks that trained the encoder's own vectors. They have settings, but no layer to export."""
        return {name: head for name, head in self._own_heads.items() if head.use == "vectors"}

    @property
    def tasks(self) -> dict[str, TaskHead]:
        """All that can predict and be scored: `heads` and `embedding_tasks`."""
        return self.heads | self.embedding_tasks

    @cached_property
    def _own_heads(self) -> dict[str, TaskHead]:
        return {} if self.published_heads else read_heads(self.stored.folder, self.stored.config.hidden_size)

    @property
    def published_heads(self) -> dict[str, TaskHead]:
        """The head of a model from transformers or PaddleNLP, by each type of task that it can serve."""
        return self._published[0]

    @property
    def unread(self) -> str:
        """Say which tensors of a published model cannot be used here, if there are any."""
        return self._published[1]

    @cached_property
    def _published(self) -> tuple[dict[str, TaskHead], str]:
        head, folder = self.stored.published_head, self.stored.folder
        if not head:
            return {}, self.stored.unread
        length = self.row_length(None, tokenizer_length(folder) if folder else None)
        try:
            return heads_by_type(head, length), self.stored.unread
        except InputError as error:  # the encoder is of use without it
            return {}, str(error)

    def heads_for(self, task: str | None, or_embedding: bool = False) -> dict[str, TaskHead]:
        """Find the head that `--task` names, or the only one. A published one may serve as several tasks."""
        if task in self.embedding_tasks and not or_embedding:
            raise InputError(f"{task} is an embedding task, which has no head. Leave --task out.")
        own = self.tasks if or_embedding else self.heads
        heads = self.published_heads or own
        if not heads:
            cause = f"{self.unread} " if self.unread else ""
            raise InputError(f"{self.name} has no task head. {cause}Train one with ernie-pt finetune.")
        if task in heads:
            return {task: heads[task]}
        if task is None and len(own) == 1:
            return heads
        problem = "several tasks" if task is None else f"no task {task!r}"
        raise InputError(f"{self.name} has {problem}. Give --task with one of: {', '.join(heads)}.")

    @cached_property
    def example_settings(self) -> dict[str, Any]:
        """The `ExampleOptions` of the run that made the model, if the folder has its record."""
        given = read_run(self.stored.folder).get("options", {}) if self.stored.folder else {}
        if isinstance(self.stored, OnnxModel):
            given = {"max_seqlen": self.stored.max_seqlen}
        return {
            each.name: given[each.name]
            for each in fields(ExampleOptions)
            if type(given.get(each.name)) is type(each.default)
        }

    def why_no_word_head(self) -> str:
        """Give a sentence to follow a refusal for lack of a word head, if the model's run tells why."""
        if isinstance(self.stored, OnnxModel):
            return " An ONNX export has it only if it was made with --logits."
        name = self.example_settings.get("objective")
        if name not in OBJECTIVES or OBJECTIVES[name].predicts_words:
            return ""
        return f" It is a discriminator, trained by --objective {name}, and does not predict words."

    def row_length(self, wanted: int | None, fallback: int | None = None) -> int:
        """Check `wanted`, or else return the run's length: later positions may never have been trained."""
        limit = self.stored.config.max_position_embeddings
        if wanted and wanted > limit:
            raise InputError(f"--max_seqlen is {wanted}, but {self.name} has only {limit} positions.")
        usual = self.example_settings.get("max_seqlen", fallback or limit)
        return min(usual, limit) if wanted is None else wanted

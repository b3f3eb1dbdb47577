"""One encoder with a named head for each task."""

from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.nn.embeddings import known_segments
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.layers import dense
from ernie_pt.model.nn.layout import Layout
from ernie_pt.model.nn.san import SanHead
from ernie_pt.model.settings import Settings
from ernie_pt.model.tensors import EMBEDDINGS, block_of


def head_layer(head: TaskHead) -> nn.Linear:
    """Build the linear layer of a stored head."""
    layer = dense(*head.weight.shape)
    layer.weight.set_value(head.weight)
    layer.bias.set_value(head.bias)
    return layer


class MultiTaskModel(nn.Layer):
    def __init__(
        self,
        encoder: ErnieModel,
        heads: Mapping[str, TaskHead],
        dropout: Mapping[str, float] | None = None,
        turn_dropout: float = 0.0,
    ) -> None:
        """Put the heads on the encoder. `dropout` is the rate before each, and `turn_dropout` is a SAN's."""
        super().__init__()
        self.encoder = encoder
        self.heads = nn.LayerDict(
            {
                name: SanHead(head, turn_dropout) if head.san else head_layer(head)
                for name, head in heads.items()
                if head.use != "vectors"
            }
        )
        self._stored, self._dropout = dict(heads), dict(dropout or {})

    def embed(self, token_ids: NDArray[np.int64], type_ids: NDArray[np.int64], rows: Sequences) -> Tensor:
        """Compute the first block's input. A model with one segment type reads a pair as one segment."""
        return self.encoder.embed(token_ids, known_segments(self.encoder.config, type_ids), rows.positions)

    def forward(self, task: str, embedded: Tensor, rows: Sequences, reads: NDArray[np.int64]) -> Tensor:
        """Compute the task's fp32 logits at the tokens `reads`, or for each row if its head reads rows."""
        if not self._stored[task].san:
            return self.with_states(task, embedded, rows, reads, ())[0]
        states = self.encoder.for_token_head(self.encoder.encode_embedded(embedded, rows))
        # Its one read in a row is where the premise ends.
        return self.heads[task](states, rows, reads - rows.starts, self._rate(task)).astype("float32")

    def with_states(
        self, task: str, embedded: Tensor, rows: Sequences, reads: NDArray[np.int64], layers: Container[int]
    ) -> tuple[Tensor, list[Tensor]]:
        """Compute a linear head's logits or the rows' vectors, and the states of `layers`.

        Of the last layer, those are only what the head reads.
        """
        encoder, head, layout = self.encoder, self._stored[task], Layout.flat(rows)
        if head.use == "vectors":
            read = rows.starts if self.pooling(task) == "cls" else None
        else:
            read = (
                reads
                if head.reads_tokens
                else rows.starts
                if encoder.config.pooler_input == "first"
                else None
            )
        outputs, kept = (
            encoder.encoder_stack.layers(embedded, layout, None if read is None else upload(read)),
            [],
        )
        for index, (last, _) in enumerate(outputs):
            kept += [last] if index in layers else []
        last = encoder.finish(last) if read is not None else layout.row_means(encoder.finish(last))
        kept = [*kept[:-1], last] if index in layers else kept
        if head.use == "vectors":
            return last, kept
        if head.reads_tokens:
            last = encoder.for_token_head(last)
        elif encoder.config.has_pooler:
            last = encoder.pool(last)
        return self.heads[task](reference.dropout(last, self._rate(task))).astype("float32"), kept

    def _rate(self, task: str) -> float:
        return self._dropout.get(task, 0.0) if self.training else 0.0

    def pooling(self, task: str) -> str:
        """Name the way in which an embedding task makes a row's vector."""
        return self._stored[task].settings.get("pooling", "mean")

    def stored_heads(self) -> dict[str, TaskHead]:
        """Return the heads with their present weights, for saving."""
        heads = dict(self._stored)
        for name, layer in self.heads.items():
            head, arrays = heads[name], {part: tensor.numpy() for part, tensor in layer.named_parameters()}
            heads[name] = replace(head, weight=arrays.pop("weight"), bias=arrays.pop("bias"), san=arrays)
        return heads

    def set_settings(self, task: str, settings: Settings) -> None:
        """Update the settings that are saved with a head."""
        self._stored[task] = replace(self._stored[task], settings=self._stored[task].settings | settings)

    def layer_numbers(self) -> dict[str, int]:
        """Number each parameter's layer: 0 for heads and pooler, 1 for the last block, and on down."""
        count = self.encoder.config.block_count

        def number(name: str) -> int:
            index = block_of(name)
            return count + 1 if name in EMBEDDINGS else 0 if index is None else count - index

        return {path: number(path.removeprefix("encoder.")) for path, _ in self.named_parameters()}

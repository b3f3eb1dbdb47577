"""The encoder and its heads in ONNX, on padded rows. It follows `model/nn`, and each export checks that."""

from collections.abc import Container, Sequence

import numpy as np

from ernie_pt.jobs.export.onnx.attention import Attention
from ernie_pt.jobs.export.onnx.graph import Graph, Value
from ernie_pt.model import tensors
from ernie_pt.model.formats import onnx_folder
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import Layer

WORD_DECODER = Layer("mlm_decoder")
"""The word table once more, as the last linear layer of the word head."""
_ACTIVATIONS = {
    "relu": ("Relu", {}),
    "tanh": ("Tanh", {}),
    "gelu": ("Gelu", {}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
}


def build_graph(
    model: StoredModel, task: TaskHead | None, outputs: Container[str], in_int8: Container[str]
) -> Graph:
    """Build the graph of a task's logits, or else of the encoder's `outputs`."""
    config, weights = model.config, dict(model.weights)
    if task:
        weights |= dict(zip(tensors.CLASSIFIER.tensors, (task.weight, task.bias), strict=True))
    if onnx_folder.WORD_LOGITS in outputs:
        tables = [weights[name] for name in (tensors.WORD_TABLE, tensors.WORD_HEAD_TABLE) if name in weights]
        weights |= {WORD_DECODER.weight: np.hstack(tables).T, WORD_DECODER.bias: weights[tensors.WORD_BIAS]}
    graph = Graph(weights, in_int8)
    network = _Network(model, graph)
    if task:
        shape: list[int | str] = ["length"] if task.reads_tokens else []
        graph.output(onnx_folder.LOGITS, network.logits(task), *shape, len(task.bias))
        return graph
    states = network.states(only_first=False)
    graph.output(onnx_folder.STATES, states, "length", config.hidden_size)
    if onnx_folder.POOLED in outputs:
        graph.output(onnx_folder.POOLED, network.pool(network.summaries(states)), config.hidden_size)
    if onnx_folder.WORD_LOGITS in outputs:
        graph.output(onnx_folder.WORD_LOGITS, network.word_logits(states), "length", config.vocab_size)
    return graph


class _Network:
    def __init__(self, model: StoredModel, graph: Graph) -> None:
        self._config, self._graph, self._dense = model.config, graph, graph.dense
        self._ids, mask, self._types = map(graph.input, onnx_folder.INPUTS)
        self._is_real = mask.as_float()
        self._length = self._ids.op("Shape", start=1)
        self._places = graph.op("Range", 0, self._length.op("Squeeze"), 1)
        relative = None
        if model.config.disentangled_span:
            relative = self._norm(graph.weight(tensors.RELATIVE_TABLE), tensors.RELATIVE_NORM)
        self._attend = Attention(model.config, self._is_real, self._places, relative)

    def states(self, only_first: bool) -> Value:
        """Compute the last states. With `only_first`, the last block goes on only at the first token."""
        config = self._config
        x = embedded = self._embed()
        apply = self._bottleneck_block if config.bottleneck_size else self._block
        for layer in range(config.num_hidden_layers):
            is_trimmed = only_first and layer == config.num_hidden_layers - 1
            x = apply(x, layer % config.block_count, is_trimmed)
            if layer == 0 and config.conv_kernel_size:
                half = config.conv_kernel_size // 2
                joined = _first(self._with_neighbours(embedded, range(-half, half + 1)), is_trimmed)
                mixed = _activate(self._dense(joined, tensors.CONVOLUTION), config.hidden_act)
                x = self._norm(x + mixed, tensors.CONVOLUTION_NORM)
        return self._norm(x, tensors.FINAL_NORM) if config.pre_norm else x

    def summaries(self, states: Value) -> Value:
        """Compute the pooler's input: each row's first state, or its mean state."""
        if self._config.pooler_input == "first":
            return states.op("Gather", 0, axis=1)
        total = (states * self._is_real.op("Unsqueeze", [2])).op("ReduceSum", [1], keepdims=0)
        return total.op("Div", self._is_real.op("ReduceSum", [1]).op("Max", 1.0))

    def pool(self, x: Value) -> Value:
        config = self._config
        if config.has_pooler and config.pooler_act != "identity":
            x = _activate(self._dense(x, tensors.POOLER), config.pooler_act)
        return self._norm(x, tensors.POOLER_NORM) if config.has_pooler and config.pooler_norm else x

    def logits(self, task: TaskHead) -> Value:
        config = self._config
        if task.reads_tokens:
            x = self.states(only_first=False)
            x = self.pool(x) if config.pooler_norm else x
        else:
            x = self.pool(self.summaries(self.states(only_first=config.pooler_input == "first")))
        return self._dense(x, tensors.CLASSIFIER)

    def word_logits(self, states: Value) -> Value:
        x = _activate(self._dense(states, tensors.WORD_DENSE), self._config.hidden_act)
        return self._dense(self._norm(x, tensors.WORD_NORM, self._config.head_epsilon), WORD_DECODER)

    def _embed(self) -> Value:
        config, lookup = self._config, self._graph.lookup
        x = lookup(tensors.WORD_TABLE, self._ids)
        if config.trigram_input:
            x = self._dense(self._with_neighbours(x, (1, 0, -1)), tensors.EMBEDDING_PROJECTION)
        if config.has_position_table:
            x += lookup(tensors.POSITION_TABLE, self._places)
        if config.type_vocab_size:  # a model with one segment type reads a pair as one segment
            x += lookup(tensors.SEGMENT_TABLE, self._types.op("Min", config.type_vocab_size - 1))
        if config.task_type_vocab_size:
            x += self._graph.weights[tensors.TASK_TABLE][config.task_id]
        x = (
            self._gain(x, tensors.EMBEDDING_NORM)
            if config.trigram_input
            else self._norm(x, tensors.EMBEDDING_NORM)
        )
        is_factorised = config.embedding_size and not config.trigram_input
        return self._dense(x, tensors.EMBEDDING_PROJECTION) if is_factorised else x

    def _block(self, x: Value, index: int, is_trimmed: bool) -> Value:
        config, block = self._config, tensors.block(index)
        has_first_norm = config.pre_norm and not (config.skip_first_norm and index == 0)
        given = self._norm(x, block.attention_norm) if has_first_norm else x
        mixed = self._attend(given, given, block, index)
        x = _first(x, is_trimmed) + self._dense(_first(mixed, is_trimmed), block.attention_out)
        if config.pre_norm:
            return x + self._feed_forward(self._norm(x, block.ffn_norm), block.ffn_in, block.ffn_out)
        x = self._norm(x, block.attention_norm)
        return self._norm(x + self._feed_forward(x, block.ffn_in, block.ffn_out), block.ffn_norm)

    def _bottleneck_block(self, x: Value, index: int, is_trimmed: bool) -> Value:
        block, dense, gain = tensors.block(index), self._dense, self._gain
        mixed = self._attend(x, gain(dense(x, block.narrow_qk), block.narrow_qk_norm), block, index)
        x, mixed = _first(x, is_trimmed), _first(mixed, is_trimmed)
        inner = gain(dense(x, block.narrow), block.narrow_norm) + dense(mixed, block.attention_out)
        inner = gain(inner, block.attention_norm)
        early = [tensors.early_ffn(index, n) for n in range(self._config.num_feedforward_networks - 1)]
        for first, second, norm in [*early, (block.ffn_in, block.ffn_out, block.ffn_norm)]:
            inner = gain(inner + self._feed_forward(inner, first, second), norm)
        return gain(x + dense(inner, block.widen), block.widen_norm)

    def _feed_forward(self, x: Value, first: Layer, second: Layer) -> Value:
        config, wide = self._config, self._dense(x, first)
        if not config.gated_ffn:
            return self._dense(_activate(wide, config.hidden_act), second)
        gate, values = wide.split(config.ffn_width, config.ffn_width)
        return self._dense(_activate(gate, config.hidden_act) * values, second)

    def _norm(self, x: Value, layer: Layer, epsilon: float | None = None) -> Value:
        own = [self._graph.weight(name) for name in layer.tensors if name in self._graph.weights]
        return x.op("LayerNormalization", *own, epsilon=float(epsilon or self._config.layer_norm_eps))

    def _gain(self, x: Value, layer: Layer) -> Value:
        """Apply MobileBERT's stand-in for a norm."""
        return x * self._graph.weight(layer.weight) + self._graph.weight(layer.bias)

    def _with_neighbours(self, x: Value, offsets: Sequence[int]) -> Value:
        """Join the states of the tokens at `offsets` from each token, with zeros for those beyond its row."""
        reach = max(offsets)
        padded = (x * self._is_real.op("Unsqueeze", [2])).op("Pad", [0, reach, 0, 0, reach, 0])
        parts = [padded.op("Slice", [reach + n], self._length + (reach + n), [1]) for n in offsets]
        return self._graph.op("Concat", *parts, axis=-1)


def _activate(x: Value, name: str) -> Value:
    kind, attributes = _ACTIVATIONS[name]
    return x.op(kind, **attributes)


def _first(x: Value, is_trimmed: bool) -> Value:
    return x.op("Slice", [0], [1], [1]) if is_trimmed else x

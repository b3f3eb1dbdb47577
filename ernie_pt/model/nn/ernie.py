"""The encoder with its embeddings and pooler, under upstream's interface."""

import logging
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.errors import InputError
from ernie_pt.kernels.device import ensure_threads, upload, upload_together
from ernie_pt.kernels.operators import ACTIVE, PLAIN, Operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model import formats
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.weights import normal_weights
from ernie_pt.model.nn import embeddings
from ernie_pt.model.nn.context import SharedLayers
from ernie_pt.model.nn.encoder import EncoderStack
from ernie_pt.model.nn.layers import Norm, dense
from ernie_pt.model.nn.layout import Cache, Layout
from ernie_pt.model.tensors import Weights, head_shapes

logger = logging.getLogger(__name__)
Model = TypeVar("Model", bound="ErnieModel")
_POOLER_ACTIVATIONS = {"tanh": paddle.tanh, "relu": nn.functional.relu, "gelu": nn.functional.gelu}


def as_tensor(values: Any) -> Tensor:
    return values if paddle.is_tensor(values) else paddle.to_tensor(values)


class ErnieModel(nn.Layer):
    """The embeddings, the blocks and the pooler."""

    def __init__(
        self,
        cfg: ErnieConfig | dict[str, Any],
        name: str = "",
        *,
        weights: Weights | None = None,
        seed: int | None = None,
    ) -> None:
        """Build the model from a config, or from the content of an `ernie_config.json`.

        Tensors that `weights` lacks start at random, from `seed` or else from Paddle's generator.
        `name` is upstream's and has no effect.
        """
        super().__init__()
        ensure_threads()
        self.config = cfg if isinstance(cfg, ErnieConfig) else formats.ernie_config(cfg)
        self.return_additional_info = isinstance(cfg, dict) and bool(cfg.get("return_additional_info"))
        self._add_layers(self.config)
        self._fill(weights or {}, int(paddle.randint(0, 2**31 - 1).item()) if seed is None else seed)

    def _add_layers(self, config: ErnieConfig) -> None:
        embeddings.add_layers(self, config)
        self.encoder_stack = EncoderStack(config, SharedLayers(self, config))
        if config.pre_norm:
            self.final_ln = Norm(config.hidden_size, config)
        if config.has_pooler and config.pooler_act != "identity":
            self.pooler = dense(config.hidden_size, config.hidden_size, config.use_bias)
        if config.has_pooler and config.pooler_norm:
            self.pooler_ln = Norm(config.hidden_size, config)

    def _fill(self, weights: Weights, seed: int) -> None:
        parameters = dict(self.named_parameters())
        missing = {name: tuple(each.shape) for name, each in parameters.items() if name not in weights}
        weights = weights | normal_weights(missing, self.config.initializer_range, seed)
        for name, parameter in parameters.items():
            if weights[name].shape != tuple(parameter.shape):
                raise InputError(
                    f"{name} has shape {list(weights[name].shape)}, "
                    f"but the config needs {list(parameter.shape)}."
                )
            parameter.set_value(np.ascontiguousarray(weights[name]))

    @classmethod
    def from_pretrained(
        cls: type[Model], pretrain_dir_or_url: str | Path, force_download: bool = False, **settings: Any
    ) -> Model:
        """Load a model folder or a Hugging Face name. `settings` replace values of its `ErnieConfig`.

        `force_download` is upstream's and has no effect: a cached download is renewed when it is stale.
        """
        stored = formats.read_model(pretrain_dir_or_url)
        additional_info = settings.pop("return_additional_info", False)
        settings.pop("name", None)
        if unknown := settings.keys() - {field.name for field in fields(ErnieConfig)}:
            raise InputError(f"ErnieConfig has no setting {', '.join(sorted(unknown))}.")
        model = cls.from_stored(replace(stored, config=replace(stored.config, **settings)))
        model.return_additional_info = additional_info
        return model

    @classmethod
    def from_stored(cls: type[Model], stored: formats.StoredModel, seed: int | None = None) -> Model:
        """Build the model from stored weights, and warn of each head that starts at random."""
        model = cls(stored.config, weights=stored.weights, seed=seed)
        fresh = dict(model.named_parameters()).keys() - stored.weights.keys()
        for head, shapes in head_shapes(stored.config).items():
            if fresh & shapes.keys():
                logger.warning(
                    "%s has no %s; it starts from random weights.", stored.folder or "The model", head
                )
        return model

    def weights(self) -> Weights:
        """Copy the parameters to numpy, under their stored names."""
        return {name: parameter.numpy() for name, parameter in self.named_parameters()}

    def save_pretrained(self, folder: str | Path) -> None:
        """Write the config and the weights. The tokenizer's `save_pretrained` adds the vocabulary."""
        formats.write_ernie(Path(folder), self.config, self.weights())

    def embed(
        self,
        token_ids: NDArray[np.int64],
        type_ids: NDArray[np.int64],
        positions: NDArray[np.int64],
        *,
        is_tied: bool = False,
    ) -> Tensor:
        """Compute the first block's input, [tokens, hidden].

        `is_tied` promises that the word head is trained in the same pass.
        """
        self.check_ids(token_ids, type_ids, positions)
        return self.embed_checked(*upload_together([token_ids, type_ids, positions]), is_tied=is_tied)

    def check_ids(
        self, token_ids: NDArray[np.int64], type_ids: NDArray[np.int64], positions: NDArray[np.int64]
    ) -> None:
        """Refuse an id that is outside its table."""
        embeddings.check_ids(self.config, token_ids, type_ids, positions)

    def embed_checked(
        self, words: Tensor, types: Tensor, positions: Tensor, *, is_tied: bool = False
    ) -> Tensor:
        """Do what `embed` does, for ids that have passed `check_ids` and are on the device."""
        return embeddings.embed(self, words, types, positions, ACTIVE, is_tied=is_tied)

    def encode_embedded(
        self, x: Tensor, rows: Sequences, read: NDArray[np.int64] | Tensor | None = None
    ) -> Tensor:
        """Compute the last layer's states at every token, or only at the tokens `read`, to save work."""
        layers = self.encoder_stack.layers(x, Layout.flat(rows), None if read is None else upload(read))
        for states, _ in layers:
            x = states
        return self.finish(x, ACTIVE)

    def encode(
        self,
        token_ids: NDArray[np.int64],
        type_ids: NDArray[np.int64],
        rows: Sequences,
        read: NDArray[np.int64] | None = None,
    ) -> Tensor:
        """Encode rows that are laid end to end into [tokens, hidden]. This is the fast path."""
        return self.encode_embedded(self.embed(token_ids, type_ids, rows.positions), rows, read)

    def pool(self, first_states: Tensor) -> Tensor | None:
        """Apply the pooler to each row's first state, or to `summaries`. A model without one gives None."""
        config, x = self.config, first_states
        if not config.has_pooler:
            return None
        if config.pooler_act != "identity":
            x = _POOLER_ACTIVATIONS[config.pooler_act](self.pooler(x))
        return self.pooler_ln.on(x.astype("float32"), PLAIN) if config.pooler_norm else x

    def summaries(self, embedded: Tensor, rows: Sequences) -> Tensor:
        """Compute the pooler's input from the first block's: each row's first state, or its mean state."""
        if self.config.pooler_input == "first":
            return self.encode_embedded(embedded, rows, rows.starts)
        return Layout.flat(rows).row_means(self.encode_embedded(embedded, rows))

    def for_token_head(self, states: Tensor) -> Tensor:
        """Turn the last states into the input of a task head that reads each token."""
        return self.pool(states) if self.config.has_pooler and self.config.pooler_norm else states

    def forward(
        self,
        src_ids: Tensor,
        sent_ids: Tensor | None = None,
        pos_ids: Tensor | None = None,
        input_mask: Tensor | None = None,
        attn_bias: Tensor | None = None,
        past_cache: Cache | None = None,
        use_causal_mask: bool = False,
    ) -> tuple[Any, ...]:
        """Encode padded rows, as upstream does, into pooled [rows, hidden] and [rows, length, hidden].

        `attn_bias` is a 0/1 mask of [rows, queries, keys] that replaces `input_mask`. States at padding mean
        nothing. With `return_additional_info`, a third value has each layer's `hiddens` and `caches`.
        """
        src_ids = as_tensor(src_ids)
        if src_ids.ndim != 2:
            raise InputError(f"src_ids has shape {list(src_ids.shape)}, but must be [rows, length].")
        if past_cache is not None and attn_bias is None:
            raise InputError("past_cache needs attn_bias, of shape [rows, length, cached length + length].")
        sent_ids = paddle.zeros_like(src_ids) if sent_ids is None else as_tensor(sent_ids)
        pos_ids = paddle.arange(src_ids.shape[1]) if pos_ids is None else as_tensor(pos_ids)
        pos_ids = pos_ids.expand(src_ids.shape)
        mask = src_ids != self.config.pad_token_id if input_mask is None else as_tensor(input_mask)
        mask = mask.reshape(src_ids.shape).astype("float32")
        if attn_bias is None:
            if (
                paddle.in_dynamic_mode()
                and not (use_causal_mask or self.return_additional_info)
                and mask.sum() > 0
            ):
                return self._forward_flat(src_ids, sent_ids, pos_ids, mask.numpy() > 0)
            attn_bias = mask.unsqueeze(2) * mask.unsqueeze(1)
            if use_causal_mask or self.config.causal:
                attn_bias = paddle.tril(attn_bias)
        info: dict[str, Any] = {"hiddens": [], "caches": ([], [])}
        layout = Layout.padded(as_tensor(attn_bias), past_cache, info["caches"])
        outputs = self._forward_padded(src_ids, sent_ids, pos_ids, layout, info["hiddens"])
        return (*outputs, info) if self.return_additional_info else outputs

    def forward_padded(
        self, src_ids: Tensor, sent_ids: Tensor, pos_ids: Tensor, keep: Tensor
    ) -> tuple[Any, ...]:
        """Encode with plain operators, which Paddle can trace. `keep` is 0/1, [rows, length or 1, length]."""
        return self._forward_padded(src_ids, sent_ids, pos_ids, Layout.padded(keep), [])

    def _forward_padded(
        self, src_ids: Tensor, sent_ids: Tensor, pos_ids: Tensor, layout: Layout, hiddens: list[Tensor]
    ) -> tuple[Any, ...]:
        hiddens.append(embeddings.embed(self, src_ids, sent_ids, pos_ids, PLAIN, layout=layout))
        hiddens.extend(states for states, _ in self.encoder_stack.layers(hiddens[0], layout))
        encoded = self.finish(hiddens[-1], PLAIN)
        return self.pool(
            encoded[:, 0] if self.config.pooler_input == "first" else layout.row_means(encoded)
        ), encoded

    def _forward_flat(
        self, src_ids: Tensor, sent_ids: Tensor, pos_ids: Tensor, is_real: NDArray[np.bool_]
    ) -> tuple[Any, ...]:
        ids = [each.numpy().astype(np.int64)[is_real] for each in (src_ids, sent_ids, pos_ids)]
        self.check_ids(*ids)
        (words, types, positions), rows = upload_together(ids), Sequences(is_real.sum(axis=1))
        layout = Layout.flat(rows)
        states = self.encode_embedded(
            embeddings.embed(self, words, types, positions, ACTIVE, layout=layout), rows
        )
        slots = paddle.to_tensor(np.argwhere(is_real))
        encoded = paddle.scatter_nd(slots, states, [*is_real.shape, self.config.hidden_size])
        return self.pool(
            encoded[:, 0] if self.config.pooler_input == "first" else layout.row_means(states)
        ), encoded

    def finish(self, x: Tensor, ops: Operators = ACTIVE) -> Tensor:
        """Turn the last block's output into the states that heads read, in fp32."""
        if not self.config.pre_norm:
            return x.astype("float32")
        return self.final_ln.on(x, ops)

"""A model as a static Paddle Inference program, with any batch size and length."""

import warnings
from pathlib import Path

import paddle
from paddle import Tensor, nn
from paddle.static import InputSpec

from ernie_pt.kernels.operators import PLAIN, using
from ernie_pt.model.formats import StoredModel
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.nn.inference import language_network
from ernie_pt.model.nn.multitask import head_layer
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining

INPUTS = ("src_ids", "sent_ids")


class _Program(nn.Layer):
    def __init__(self, model: ErnieModelForPretraining, outputs: list[str], task: TaskHead | None) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        self.head = head_layer(task) if task else None
        self.reads_tokens = task is not None and task.reads_tokens

    def forward(self, src_ids: Tensor, sent_ids: Tensor) -> list[Tensor]:
        return self._compute(src_ids, sent_ids)

    # Only traced. Paddle's rewriting of source is for branches on tensors, and fails on much plain Python.
    @paddle.jit.not_to_static
    def _compute(self, src_ids: Tensor, sent_ids: Tensor) -> list[Tensor]:
        model = self.model
        if (
            not model.config.type_vocab_size
        ):  # every program has both inputs, and Paddle refuses an unused one
            src_ids = src_ids + 0 * sent_ids
        positions = paddle.arange(paddle.shape(src_ids)[1], dtype="int64").unsqueeze(0)
        keep = (src_ids != model.config.pad_token_id).astype("float32").unsqueeze(1)
        if model.config.causal:
            keep = keep * (positions.unsqueeze(1) <= positions.unsqueeze(2)).astype("float32")
        pooled, encoded = model.forward_padded(src_ids, sent_ids, positions, keep)
        results = {"pooled": pooled, "encoded": encoded}
        if self.head is not None:
            row_states = encoded[:, 0] if pooled is None else pooled
            results["logits"] = self.head(model.for_token_head(encoded) if self.reads_tokens else row_states)
        if "word_logits" in self.outputs:
            results["word_logits"] = model.word_logits(encoded)
        if "pair_logits" in self.outputs:
            results["pair_logits"] = model.pair_logits(pooled)
        return [results[name] for name in self.outputs]


def write_inference(folder: Path, stored: StoredModel, logits: bool, task: TaskHead | None) -> list[str]:
    """Write `model.json` and `model.pdiparams`, and return the names of the outputs, in order."""
    available = {
        "logits": task is not None,
        "pooled": stored.has("pooler"),
        "encoded": True,
        "word_logits": logits and stored.has("MLM head"),
        "pair_logits": logits and stored.has("pair head"),
    }
    outputs = [name for name, is_there in available.items() if is_there]
    program = _Program(language_network(stored), outputs, task)
    program.eval()
    inputs = [InputSpec([None, None], "int64", name) for name in INPUTS]
    with using(PLAIN), warnings.catch_warnings():  # Paddle cannot trace the fused operators
        warnings.filterwarnings("ignore", "Tensor do not have 'place'")  # from Paddle's own operators
        paddle.jit.save(paddle.jit.to_static(program, inputs, full_graph=True), str(folder / "model"))
    return outputs

"""Measures how far an inexact export moves a model's outputs."""

from dataclasses import replace

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats.convert import Conversion
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.nn.inference import language_network
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

_ROWS, _LENGTH = 4, 32


def measure_difference(conversion: Conversion, tokenizer: ErnieTokenizer) -> str:
    """Run the weights with our maths and with the target's. Random words suit every language alike."""
    config = conversion.model.config
    length = min(_LENGTH, config.max_position_embeddings)
    ids = np.random.default_rng(0).integers(len(tokenizer), size=(_ROWS, length))
    ids[ids == config.pad_token_id] = tokenizer.mask_id
    ids[:, 0], ids[:, -1] = tokenizer.cls_id, tokenizer.sep_id

    def outputs(maths: ErnieConfig) -> list[NDArray[np.float32]]:
        model = language_network(replace(conversion.model, config=maths))
        with paddle.no_grad():
            states = ErnieModel.forward(model, ids)[1]
            return [states.numpy(), model.word_logits(states).numpy()]

    ours, theirs = outputs(config), outputs(conversion.as_run)
    states, logits = (float(np.abs(one - other).max()) for one, other in zip(ours, theirs, strict=True))
    on_logits = f", and word logits by up to {logits:.1e}" if conversion.model.has("MLM head") else ""
    return f"On {ids.size} random tokens, hidden states differ by up to {states:.1e}{on_logits}."

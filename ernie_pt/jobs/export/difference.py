"""Says where an export is inexact, and measures how far that moves the model's outputs."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats.convert import Conversion
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

_ROWS, _LENGTH = 4, 32


def difference_notes(conversion: Conversion, tokenizer: ErnieTokenizer) -> list[str]:
    """Describe how the tool's maths differs from ours, and by how much. An exact export has no note."""
    causes = conversion.inexact()
    if not causes:
        return []
    effect = "Install PaddlePaddle to have the difference measured."
    if find_spec("paddle"):
        effect = _measure(conversion, tokenizer)
    return [f"In {conversion.tool} it runs with {' and '.join(causes)}. {effect}"]


def _measure(conversion: Conversion, tokenizer: ErnieTokenizer) -> str:
    """Run the weights with our maths and with the tool's. Random words suit every language alike."""
    import paddle  # an exact export needs none

    from ernie_pt.model.nn.ernie import ErnieModel
    from ernie_pt.model.nn.inference import language_network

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

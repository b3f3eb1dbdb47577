"""Small random models on disk, and what they compute."""

import json
import shutil

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.model.tensors import all_shapes
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from tests.support import GOLDEN

SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 64,
    "type_vocab_size": 2,
}


def save_random(folder, vocabulary=GOLDEN / "vocab.txt", without=(), **settings):
    """Save a model that is all random, biases and norms too. Leave out names that start with `without`."""
    tokenizer = ErnieTokenizer.from_pretrained(vocabulary)
    config = ErnieConfig(**{"vocab_size": len(tokenizer), **SHAPE, **settings})
    random = np.random.default_rng(0)
    weights = {
        name: (random.normal(0, 0.15, shape) + (len(shape) == 1 and "weight" in name)).astype(np.float32)
        for name, shape in all_shapes(config).items()
        if not name.startswith(without)
    }
    write_ernie(folder, config, weights)
    tokenizer.save_pretrained(folder)
    return folder


def copy_with(source, folder, **settings):
    """Copy a model folder, with some settings changed."""
    shutil.copytree(source, folder)
    (path,) = [*folder.glob("ernie_config.json"), *folder.glob("config.json")]
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return folder


def encode_pairs(folder, texts):
    tokenizer = ErnieTokenizer.from_pretrained(folder)
    rows = [tokenizer.encode(*pair) for pair in texts]
    batch = np.zeros((2, len(rows), max(len(ids) for ids, _ in rows)), np.int64)
    batch[0] = tokenizer.pad_id
    for index, row in enumerate(rows):
        batch[:, index, : len(row[0])] = row
    return batch


def outputs(folder, ids, types):
    """Run a folder's model. In `pair_logits`, column 0 means "in order", as in BERT."""
    import paddle

    from ernie_pt import ErnieModel, ErnieModelForPretraining

    model = ErnieModelForPretraining.from_stored(read_model(folder), seed=0)
    model.eval()
    with paddle.no_grad():
        pooled, states = ErnieModel.forward(model, paddle.to_tensor(ids), paddle.to_tensor(types))
        pair_logits = model.pair_logits(pooled).numpy()
        return {
            "pooled": pooled.numpy(),
            "states": states.numpy(),
            "word_logits": model.word_logits(states).numpy(),
            "pair_logits": pair_logits[:, ::-1] if model.config.in_order_label else pair_logits,
        }


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (found[name].shape, found[name].tobytes()) == (array.shape, array.tobytes()), name

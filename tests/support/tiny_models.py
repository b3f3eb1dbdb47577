"""Small random models with a real vocabulary, whose outputs depend strongly on their inputs."""

from unittest import mock

import numpy as np
import paddle

from ernie_pt import ErnieConfig, ErnieModelForPretraining, ErnieTokenizer
from ernie_pt.cli.main import main
from ernie_pt.model.formats import write_ernie

WORDS = ["red", "green", "blue", "cat", "dog", "bird", "sits", "runs", "sings", "here", "there", "now"]
PIECES = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", ".", "##s", "猫", "狗", *WORDS]
TOKENIZER = ErnieTokenizer({piece: index for index, piece in enumerate(PIECES)})


def save_model(folder, without=(), **settings):
    """Gives the network in eval mode. Tensors whose names start with one of `without` are not stored."""
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    # The table has more rows than there are tokens, as published ones often do.
    usual = {"vocab_size": len(PIECES) + 3, "max_position_embeddings": 24, "initializer_range": 0.3}
    network = ErnieModelForPretraining(ErnieConfig(**{**shape, **usual, **settings}), seed=1)
    network.eval()
    weights = {name: array for name, array in network.weights().items() if not name.startswith(without)}
    TOKENIZER.save_pretrained(folder)
    write_ernie(folder, network.config, weights)
    return network


def random_texts(count, longest):
    random = np.random.default_rng(0)
    return [" ".join(random.choice(WORDS, random.integers(1, longest + 1))) for _ in range(count)]


def padded_call(network, ids):
    """The oracle: (pooled, states) of one row by the plain padded path, which no command under test takes."""
    length = len(ids)
    keep = np.ones((1, length, length), np.float32)
    inputs = [ids], [[0] * length], [range(length)], np.tril(keep) if network.config.causal else keep
    pooled, states = network.forward_padded(*(paddle.to_tensor(np.array(each)) for each in inputs))
    return pooled[0].numpy(), states[0]


def log_probabilities(network, ids):
    """[tokens, table rows], by that oracle."""
    logits = network.word_logits(padded_call(network, ids)[1]).numpy().astype(np.float64)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def run_here(*arguments):
    """A command in this process. Its log is left to `caplog`: its own handler would outlive the test."""
    with mock.patch("ernie_pt.cli.main._log_to_stderr"):
        main(arguments)

"""A language of Chinese characters whose words are known."""

import json

import numpy as np

from propeller_data.shards.records import Document
from propeller_data.shards.writer import ShardWriter, pack_blocks

STOP, FIRST, COUNT = 5, 6, 200
WORDS = [tuple(FIRST + (n + 7 * k) % COUNT for k in range(1 + n % 3)) for n in range(COUNT)]
"""Each character starts one word, and is inside others. Words with even and odd numbers take turns."""


def write_vocabulary(path, first_letter):
    letters = [chr(ord(first_letter) + n) for n in range(COUNT)]
    path.write_text("\n".join(["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", "。", *letters]), "utf-8")
    return str(path)


def write_inputs(folder):
    """Write a shard, a vocabulary and a small shape, and give the settings of a new model on them."""
    random = np.random.default_rng(0)

    def document():
        numbers = 2 * random.integers(COUNT // 2, size=(8, 4)) + [0, 1, 0, 1]
        sentences = [[*(WORDS[n] for n in own), (STOP,)] for own in numbers]
        words = [word for sentence in sentences for word in sentence]
        units = np.repeat(np.arange(len(words)) % 5, list(map(len, words)))
        return Document(np.concatenate(words), units, np.array([sum(map(len, each)) for each in sentences]))

    with ShardWriter(folder / "train.gz") as writer:
        for block in pack_blocks([document() for _ in range(200)]):
            writer.add(block)
    shape = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 2}
    (folder / "shape.json").write_text(json.dumps(shape))
    files = {"vocab": write_vocabulary(folder / "vocab.txt", "一"), "model": str(folder / "shape.json")}
    return {"data": folder / "train.gz", "from_pretrained": None, "precision": "fp32", **files}

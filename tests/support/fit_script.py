"""A user's layer and data. As a script: train into the folder named, on the launcher's ranks."""

import sys

import numpy as np
import paddle

from ernie_pt import FitOptions, fit


def new_network(seed=1, dropout=0.0):
    paddle.seed(seed)
    nn = paddle.nn
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, 3))


def new_rows(count, seed=0):
    """Five places a row, some ignored under each of several labels."""
    random = np.random.default_rng(seed)
    inputs = random.standard_normal((count, 5, 4))
    labels = inputs[..., :3].argmax(axis=-1)
    ignored = random.random(labels.shape) < 0.4
    return list(
        zip(inputs, np.where(ignored, random.choice([-1, -7, -100], labels.shape), labels), strict=True)
    )


def train(folder, seed=1):
    """The last batch of an epoch has one row, and so has the test set: a second rank gets none."""
    options = FitOptions(save_dir=folder, epochs=2, global_bsz=8, bsz=3, lr=0.01, fused_ops=False, threads=1)
    return fit(new_network(seed), new_rows(17), new_rows(1, seed=1), options=options)


if __name__ == "__main__":
    train(sys.argv[1], seed=1 + paddle.distributed.get_rank())  # the leader's start must win

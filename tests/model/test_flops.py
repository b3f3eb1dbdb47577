"""The formula, against the matmuls that a forward pass really makes."""

import math

import numpy as np
import paddle
import pytest

from ernie_pt import ErnieModelForPretraining, pretrain
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.flops import encoder_flops, word_head_flops
from tests.support.pretraining import options, records, write_shard

ODD = {"embedding_size": 6, "intermediate_size": 20, "query_hidden_size_per_head": 5, "share_layers": True}
GATED = {"gated_ffn": True, "disentangled_span": 4, "conv_kernel_size": 3}
NARROW = {"bottleneck_size": 8, "embedding_size": 6, "num_feedforward_networks": 3}


@pytest.mark.parametrize("shape", [{}, ODD, GATED, NARROW])
def test_the_count_is_that_of_the_matmuls(monkeypatch, shape):
    config = ErnieConfig(vocab_size=50, hidden_size=16, num_hidden_layers=3, num_attention_heads=2, **shape)
    model, matmul, made = ErnieModelForPretraining(config, seed=0), paddle.matmul, []

    def counted(x, y, **how):
        product = matmul(x, y, **how)
        made.append(2 * math.prod(product.shape) * x.shape[-1])
        return product

    monkeypatch.setattr(paddle, "matmul", counted)
    ids, read = np.ones(21, np.int64), np.array([2, 9, 11, 20])
    model.word_logits(model.encode(ids, ids, Sequences([7, 7, 7]), read))
    assert sum(made) == encoder_flops(config, [7, 7, 7], reads=4) + word_head_flops(config, 4)


def test_a_window_counts_only_the_keys_in_it():
    shape = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    whole, local = ErnieConfig(**shape), ErnieConfig(**shape, local_layers=(1,), attention_window=3)
    hidden = sum(abs(i - j) > 3 for length in (2, 4, 11) for i in range(length) for j in range(length))
    assert encoder_flops(whole, [2, 4, 11]) - encoder_flops(local, [2, 4, 11]) == 2 * hidden * (16 + 16)


def test_a_run_logs_its_flops_and_its_wait_for_data(tmp_path):
    pretrain(options(write_shard(tmp_path / "a.gz"), tmp_path / "run", max_steps=2))
    line = records(tmp_path / "run")[1]
    weights = ErnieModelForPretraining.from_pretrained(tmp_path / "run").encoder_stack.parameters()
    # The usual estimate is 6 for each weight and token. The last layer does less, and attention more.
    usual = 6 * sum(int(each.size) for each in weights) * line["tokens_per_s"]
    assert 0.5 * usual < line["flops_per_s"] < 2 * usual and 0 <= line["data_wait"] < 1

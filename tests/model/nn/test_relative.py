"""Upstream's relative position bias, and rotary positions at the start of training and in decoding."""

import json
import math

import numpy as np
import pytest
from scipy.special import softmax

from ernie_pt import ErnieConfig, ErnieModel, InputError
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.buckets import disentangled_rows
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.model.formats.convert import for_peer, for_upstream
from ernie_pt.model.init.weights import local_weights
from ernie_pt.model.nn.decoding import Context
from ernie_pt.model.nn.inference import language_network
from ernie_pt.model.nn.layout import Layout
from tests.support import GOLDEN
from tests.support.families import random_model
from tests.support.model_folders import save_random


def upstream_row(i, j):
    if i == 0 or j == 0:
        return 16 if i == 0 else 32
    distance = abs(i - j)
    bucket = distance if distance < 8 else min(15, 8 + int(2 * math.log2(distance / 8) + 1e-9))
    return bucket + 16 * (j < i)


def test_upstreams_bias_is_added_to_the_scores_of_each_row(tmp_path):
    shape = {"rel_pos_size": 33, "max_position_embeddings": 140, "num_hidden_layers": 1, "hidden_act": "relu"}
    stored = read_model(save_random(tmp_path, GOLDEN / "vocab.txt", layer_norm_eps=1e-5, **shape))
    settings, w = json.loads((tmp_path / "ernie_config.json").read_text()), stored.weights
    assert (settings["rel_pos_size"], settings["max_seq_len"]) == (33, 140)

    def dense(x, name):
        return x @ w[f"encoder_stack.block.0.{name}.weight"] + w[f"encoder_stack.block.0.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def expected(ids):
        x = norm(w["word_emb.weight"][ids] + w["pos_emb.weight"][: len(ids)] + w["sent_emb.weight"][0], "ln")
        q, k, v = (dense(x, f"attn.{part}").reshape(-1, 4, 8).transpose(1, 0, 2) for part in "qkv")
        rows = [[upstream_row(i, j) for j in range(len(ids))] for i in range(len(ids))]
        scores = q @ k.transpose(0, 2, 1) / 8**0.5 + w["rel_pos_bias_emb.weight"][rows].transpose(2, 0, 1)
        x = norm(x + dense(np.hstack(softmax(scores, axis=-1) @ v), "attn.o"), "encoder_stack.block.0.ln1")
        return norm(x + dense(dense(x, "ffn.i").clip(0), "ffn.o"), "encoder_stack.block.0.ln2")

    ids = np.random.default_rng(0).integers(5, 200, 150)
    found = language_network(stored).encode(ids, 0 * ids, Sequences([10, 140]))
    np.testing.assert_allclose(found, np.concatenate([expected(ids[:10]), expected(ids[10:])]), atol=2e-5)
    assert for_upstream(stored).as_read.rel_pos_size == 33
    for peer in ("hf", "paddlenlp"):
        with pytest.raises(InputError, match=r"has no model with .*rel_pos_"):
            for_peer(stored, peer)


def test_mpnets_bias_is_not_passed_off_as_upstreams(tmp_path):
    model = random_model("mpnet")
    write_ernie(tmp_path, model.config, model.weights)
    assert "rel_pos_size" not in json.loads((tmp_path / "ernie_config.json").read_text())
    assert read_model(tmp_path).config == model.config


def test_debertas_published_buckets():
    behind = np.array([0, 128, 129, 200, 511, 2000])
    assert (disentangled_rows(-behind, 256, 512) - 256).tolist() == [0, 128, 129, 169, 255, 255]
    assert (256 - disentangled_rows(behind, 256, 512)).tolist() == [0, 128, 129, 169, 255, 256]


def test_a_rotary_model_starts_with_its_heads_aimed_at_neighbours():
    config = ErnieConfig.preset("modern-mini", vocab_size=500)
    model = ErnieModel(config, weights=local_weights(config, np.ones(500, np.int64), 0, free_summary=True))
    model.eval()
    ids, rows = np.random.default_rng(0).integers(500, size=60), Sequences([60])
    layers = model.encoder_stack.layers(model.embed(ids, 0 * ids, rows.positions), Layout.flat(rows))
    for _, (_, qkv) in zip(range(2), layers, strict=False):
        q, k, _ = qkv.numpy().reshape(60, 3, 4, 64).transpose(1, 2, 0, 3)
        weights = softmax(q @ k.transpose(0, 2, 1) / 8, axis=-1)
        for head, offset in enumerate((-1, 1, -2, 2)):
            assert np.diagonal(weights[head], offset).mean() > 0.5


@pytest.mark.parametrize("family", ["modernbert", "mpnet"])
def test_a_cache_changes_no_logits(family):
    model = language_network(random_model(family, causal=True))
    contexts = [Context(model, 2, list(range(10, 22)), 100, cache) for cache in (True, False)]
    for token in (30, 31, 32):
        np.testing.assert_allclose(*(each.next_logits() for each in contexts), atol=2e-5)
        for each in contexts:
            each.append(token)

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ernie_pt import ErnieConfig, InputError
from ernie_pt.model.formats import read_model, write_ernie, write_pdparams
from tests.support import GOLDEN, STORED
from tests.support.model_folders import assert_identical, copy_with, save_random

MODEL = GOLDEN / "model"


def unpickled(path):
    content = pickle.loads(path.read_bytes())
    del content["StructuredToParameterName@@"]
    return content


def test_reads_what_upstream_saved():
    stored = read_model(MODEL)
    assert_identical(stored.weights, unpickled(MODEL / "saved_weights.pdparams"))
    assert (stored.config.layer_norm_eps, stored.config.in_order_label, stored.folder) == (1e-5, 1, MODEL)


def test_keys_that_upstream_ignores_are_ignored(tmp_path):
    ignored = {"layer_norm_eps": 1e-12, "task_type_vocab_size": 3, "use_task_id": True, "pre_norm": True}
    folder = copy_with(
        MODEL, tmp_path / "m", **ignored, emb_size=32, type_vocab_size=9, sent_type_vocab_size=2
    )
    assert read_model(folder).config == read_model(MODEL).config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rel_pos_size": 32}, "rel_pos_size is 32"),
        ({"emb_size": 16}, "emb_size is 16"),
        ({"hidden_act": "swish"}, "hidden_act is 'swish'"),
        ({"hidden_act": None}, "does not give hidden_act"),
        ({"hidden_size": "32"}, "hidden_size is '32'"),
        ({"num_hidden_layers": 10**9}, "the limit is 1000"),
        ({"num_hidden_layers": 3}, r"lacks the tensor encoder_stack.block.2.attn.q.weight and 15 more"),
        ({"vocab_size": 200}, r"word_emb.weight has shape \[213, 32\], but the config calls for \[200, 32\]"),
        ({"ernie_pt": {"format_version": 3}}, "format version 3.*Upgrade"),
        ({"ernie_pt": {"format_version": 1, "rotary": True}}, "unknown key 'rotary'"),
        ({"ernie_pt": []}, "format_version"),
    ],
)
def test_a_config_that_does_not_fit_is_refused_by_name(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read_model(copy_with(MODEL, tmp_path / "m", **settings))


def test_a_head_is_whole_or_absent(tmp_path):
    weights = read_model(save_random(tmp_path / "none", without=("mlm", "pooler"))).weights
    assert len(weights) == 5 + 16 * 2
    with pytest.raises(InputError, match=r"lacks the tensor mlm_ln\.weight"):
        read_model(save_random(tmp_path / "part", without=("mlm_ln",)))


def test_a_runs_checkpoint_loads_with_the_folder_that_it_started_from(tmp_path):
    trained = {name: array + 1 for name, array in read_model(MODEL).weights.items()}
    write_pdparams(tmp_path / "ckpt.bin", trained)
    assert_identical(read_model(MODEL, tmp_path / "ckpt.bin").weights, trained)
    for given in (tmp_path, tmp_path / "ckpt.bin"):
        with pytest.raises(InputError, match=r"started from, and add --weights .*ckpt\.bin"):
            read_model(given)


def test_a_folder_that_is_not_a_whole_model_is_explained(tmp_path):
    shutil.copy(MODEL / "vocab.txt", tmp_path)
    with pytest.raises(InputError, match=r"not a model folder.*--vocab"):
        read_model(tmp_path)
    shutil.copy(MODEL / "ernie_config.json", tmp_path)
    with pytest.raises(InputError, match=r"has no weights.*--model"):
        read_model(tmp_path)


def test_what_we_write_is_what_upstream_wrote(tmp_path):
    import paddle

    stored = read_model(MODEL)
    write_ernie(tmp_path, stored.config, stored.weights)
    loaded = paddle.load(str(tmp_path / "saved_weights.pdparams"), return_numpy=True)
    assert_identical(loaded, unpickled(MODEL / "saved_weights.pdparams"))
    written, original = (json.loads((f / "ernie_config.json").read_text()) for f in (tmp_path, MODEL))
    assert written == original | {"has_pooler": True, "ernie_pt": {"format_version": 2}}
    assert b"numpy._core" not in (tmp_path / "saved_weights.pdparams").read_bytes()


EVERY_OPTION = ErnieConfig(
    vocab_size=7,
    hidden_size=4,
    num_hidden_layers=3,
    num_attention_heads=2,
    intermediate_size=6,
    max_position_embeddings=5,
    hidden_act="gelu_tanh",
    intermediate_dropout_prob=0.2,
    query_hidden_size_per_head=3,
    embedding_size=2,
    share_layers=True,
    pre_norm=True,
    causal=True,
    task_type_vocab_size=2,
    task_id=1,
    pad_token_id=3,
    in_order_label=0,
)


def test_a_stored_folder_of_version_1_opens_and_saves_again(tmp_path):
    stored = read_model(STORED / "model-v1")
    assert stored.config == EVERY_OPTION
    assert stored.weights["word_emb.weight"].tolist() == np.arange(14).reshape(7, 2).tolist()
    write_ernie(tmp_path / "new" / "folder", stored.config, stored.weights)
    again = read_model(tmp_path / "new" / "folder")
    assert again.config == EVERY_OPTION
    assert_identical(again.weights, stored.weights)


def test_a_stored_folder_of_version_2_has_its_family_and_is_what_we_write(tmp_path):
    stored = read_model(STORED / "model-v2")
    assert stored.config == replace(EVERY_OPTION, pre_norm=False, family="albert")
    assert stored.weights["word_emb.weight"].tolist() == np.arange(14).reshape(7, 2).tolist()
    write_ernie(tmp_path, stored.config, stored.weights)
    written, sample = (json.loads((f / "ernie_config.json").read_text()) for f in (tmp_path, stored.folder))
    assert written == sample


def test_a_failed_write_leaves_the_old_model(tmp_path):
    before = read_model(save_random(tmp_path))
    files = sorted(tmp_path.iterdir())
    with pytest.raises(ValueError, match="could not convert"):
        write_ernie(tmp_path, replace(before.config, causal=True), before.weights | {"mlm_bias": "text"})
    assert sorted(tmp_path.iterdir()) == files
    assert read_model(tmp_path).config == before.config

"""The model against upstream's outputs, and against a padded float64 encoder written here."""

import json
import math

import numpy as np
import paddle
import pytest

from ernie_pt import ErnieConfig, ErnieModel, ErnieModelForPretraining, InputError
from ernie_pt.model.tensors import all_shapes
from ernie_pt.objectives.language import LanguageObjective
from propeller_data.batch import Batch
from tests.support import GOLDEN

SHAPE = {"vocab_size": 50, "hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 3}


@pytest.fixture(scope="module")
def golden():
    return dict(np.load(GOLDEN / "forward.npz"))


@pytest.mark.parametrize("path", ["flat", "padded"])
def test_golden_outputs(golden, operators, path):
    model = ErnieModel.from_pretrained(GOLDEN / "model", return_additional_info=path == "padded")
    model.eval()
    pooled, encoded, *_ = model(paddle.to_tensor(golden["src_ids"]), paddle.to_tensor(golden["sent_ids"]))
    real = golden["src_ids"] != 0
    np.testing.assert_allclose(pooled.numpy(), golden["pooled"], rtol=0, atol=2e-5)
    np.testing.assert_allclose(encoded.numpy()[real], golden["encoded"][real], rtol=0, atol=2e-5)


def test_golden_losses_and_gradients(golden, operators):
    model = ErnieModelForPretraining.from_pretrained(GOLDEN / "model")
    model.eval()
    given = {name: paddle.to_tensor(array) for name, array in golden.items()}
    targets = {"labels": given["mlm_labels"], "mlm_pos": given["mlm_pos"], "nsp_labels": given["nsp_labels"]}
    losses = model(given["src_ids"], given["sent_ids"], **targets)
    expected = [golden[name] for name in ("total_loss", "mlm_loss", "nsp_loss")]
    np.testing.assert_allclose([loss.item() for loss in losses], expected, rtol=0, atol=2e-5)
    losses[0].backward()
    gradients = {name: each.grad.numpy() for name, each in model.named_parameters()}
    stored = {name[5:]: array for name, array in golden.items() if name.startswith("grad/")}
    assert len(stored) == 15
    for name, array in stored.items():
        np.testing.assert_allclose(
            gradients[name], array, rtol=0, atol=1e-4 * np.abs(array).max(), err_msg=name
        )
    norm = math.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
    assert norm == pytest.approx(golden["global_grad_norm"], rel=1e-5)


def plain_loss(config, w, ids, types, targets, pair_labels):
    """Padded, one head at a time, every position through every layer."""

    def dense(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(x, name):
        centred = x - x.mean(-1, keepdim=True)
        deviation = ((centred * centred).mean(-1, keepdim=True) + config.layer_norm_eps).sqrt()
        return centred / deviation * w[f"{name}.weight"] + w[f"{name}.bias"]

    def activate(x):
        if config.hidden_act == "gelu_tanh":
            return x * (1 + paddle.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2
        return (
            (x + x.abs()) / 2 if config.hidden_act == "relu" else x * (1 + paddle.erf(x / math.sqrt(2))) / 2
        )

    def attend(x, name):
        parts = [paddle.split(dense(x, f"{name}.{part}"), config.num_attention_heads, -1) for part in "qkv"]
        mixed = []
        for q, k, v in zip(*parts, strict=True):
            weights = (q @ k.transpose([0, 2, 1]) / math.sqrt(q.shape[-1])).exp() * visible
            mixed.append(weights / weights.sum(-1, keepdim=True) @ v)
        return dense(paddle.concat(mixed, -1), f"{name}.o")

    def feed(x, name):
        return dense(activate(dense(x, f"{name}.i")), f"{name}.o")

    def mean_loss(logits, labels):
        picked = (logits * one_hot(labels, logits.shape[-1])).sum(-1)
        counted = paddle.to_tensor((labels >= 0).astype(float))
        return ((logits.exp().sum(-1).log() - picked) * counted).sum() / counted.sum()

    def one_hot(values, size):
        return paddle.to_tensor(np.eye(size)[values])

    length = ids.shape[1]
    order = np.tri(length) if config.causal else np.ones((length, length))
    visible = paddle.to_tensor((ids != 0)[:, None, :] * order)
    x = one_hot(ids, config.vocab_size) @ w["word_emb.weight"] + one_hot(types, 2) @ w["sent_emb.weight"]
    x = x + w["pos_emb.weight"][:length]
    x = norm(x + w["task_emb.weight"][config.task_id] if config.task_type_vocab_size else x, "ln")
    x = dense(x, "emb_proj") if config.embedding_size else x
    for layer in range(config.num_hidden_layers):
        block = f"encoder_stack.block.{0 if config.share_layers else layer}"
        for branch, name, ln in ((attend, "attn", "ln1"), (feed, "ffn", "ln2")):
            name, ln = f"{block}.{name}", f"{block}.{ln}"
            x = x + branch(norm(x, ln), name) if config.pre_norm else norm(x + branch(x, name), ln)
    x = norm(x, "final_ln") if config.pre_norm else x
    words = norm(activate(dense(x, "mlm")), "mlm_ln") @ w["word_emb.weight"].T + w["mlm_bias"]
    pairs = dense(paddle.tanh(dense(x[:, 0], "pooler")), "pooler_heads.0.nsp")
    classes = pair_labels if config.in_order_label else np.where(pair_labels < 0, -1, 1 - pair_labels)
    return mean_loss(words, targets) + mean_loss(pairs, classes)


def random_weights(config):
    random = np.random.default_rng(0)
    shapes = all_shapes(config).items()
    return {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes}


def ragged_batch():
    random = np.random.default_rng(1)
    lengths, pair_labels = np.array([4, 17, 1, 9]), np.array([1, 0, -1, 1])
    real = np.arange(lengths.max()) < lengths[:, None]
    ids, types = random.integers(1, 50, real.shape) * real, random.integers(0, 2, real.shape)
    targets = np.where(real & (random.random(real.shape) < 0.3), random.integers(1, 50, real.shape), -1)
    positions = np.flatnonzero(targets[real] >= 0)
    return (
        Batch(ids[real], types[real], lengths, positions, targets[real][positions], pair_labels),
        ids,
        types,
        targets,
    )


def fast_loss(model, batch):
    objective = LanguageObjective(model, mask_id=3, pairs=True)
    sums, counts = objective(batch), objective.counts(batch)
    return sums["mlm_loss"] / counts["targets"] + sums["pair_loss"] / counts["pairs"]


@pytest.mark.parametrize(
    "family",
    [
        {"hidden_act": "relu", "layer_norm_eps": 1e-5},
        {"hidden_act": "gelu"},
        {"hidden_act": "gelu_tanh", "embedding_size": 8, "share_layers": True, "in_order_label": 0},
        {"pre_norm": True, "causal": True},
        {
            "task_type_vocab_size": 3,
            "task_id": 1,
            "query_hidden_size_per_head": 5,
            "value_hidden_size_per_head": 7,
        },
    ],
    ids=["relu", "gelu", "albert", "causal pre-norm", "task types and head widths"],
)
def test_fast_path_equals_a_plain_padded_encoder(operators, family):
    config = ErnieConfig(**SHAPE, **family).with_dropout(0)
    weights = random_weights(config)
    batch, ids, types, targets = ragged_batch()
    plain = {name: paddle.to_tensor(array, "float64", stop_gradient=False) for name, array in weights.items()}
    expected = plain_loss(config, plain, ids, types, targets, batch.pair_labels)
    model = ErnieModelForPretraining(config, weights=weights)
    found = fast_loss(model, batch)
    assert found.item() == pytest.approx(expected.item(), abs=1e-5)
    expected.backward()
    found.backward()
    assert dict(model.named_parameters()).keys() == weights.keys()
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(
            parameter.grad.numpy(), plain[name].grad.numpy(), rtol=1e-3, atol=2e-6, err_msg=name
        )


def test_dense_layers_see_only_real_tokens_and_the_last_only_those_read(monkeypatch):
    batch = ragged_batch()[0]
    model = ErnieModelForPretraining(ErnieConfig(**SHAPE))
    seen, matmul = [], paddle.matmul

    def record(x, y, **options):
        seen.append((x.shape, y.shape))
        return matmul(x, y, **options)

    monkeypatch.setattr(paddle, "matmul", record)
    fast_loss(model, batch)
    tokens, read = len(batch.token_ids), len(batch.target_ids) + len(batch.lengths)
    assert [x for x, y in seen if y == [24, 3 * 24]] == [[tokens, 24]] * 3
    assert [x for x, y in seen if y == [24, 96]] == [[tokens, 24], [tokens, 24], [read, 24]]


def test_recompute_gives_the_same_gradients_with_dropout_on(operators):
    config, results = ErnieConfig(**SHAPE, intermediate_dropout_prob=0.2), []
    for recompute in (False, True):
        model = ErnieModelForPretraining(config, weights=random_weights(config))
        model.encoder_stack.recompute = recompute
        calls = []
        model.encoder_stack.block[0].register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        paddle.seed(5)
        fast_loss(model, ragged_batch()[0]).backward()
        assert len(calls) == 1 + recompute
        results.append({name: each.grad.numpy() for name, each in model.named_parameters()})
    np.testing.assert_equal(*results)


def test_extra_padding_does_not_change_the_loss(golden):
    model = ErnieModelForPretraining.from_pretrained(GOLDEN / "model")
    model.eval()
    targets = {
        "labels": golden["mlm_labels"],
        "mlm_pos": golden["mlm_pos"],
        "nsp_labels": golden["nsp_labels"],
    }
    padded = [np.pad(golden[name], ((0, 0), (0, 20))) for name in ("src_ids", "sent_ids")]
    assert (
        model(*padded, **targets)[0].item()
        == model(golden["src_ids"], golden["sent_ids"], **targets)[0].item()
    )


def test_a_cache_continues_a_causal_pass():
    model = ErnieModel.from_pretrained(GOLDEN / "model", return_additional_info=True)
    model.eval()
    ids = paddle.to_tensor([[1, 5, 6, 7, 8]])
    whole = model(ids, use_causal_mask=True)[1]
    cache = model(ids[:, :4], use_causal_mask=True)[2]["caches"]
    last = model(
        ids[:, 4:], pos_ids=paddle.to_tensor([[4]]), attn_bias=paddle.ones([1, 1, 5]), past_cache=cache
    )[1]
    np.testing.assert_allclose(last[0, 0].numpy(), whole[0, 4].numpy(), atol=1e-5)


def test_upstream_constructor_and_saving(tmp_path):
    model = ErnieModelForPretraining(
        json.loads((GOLDEN / "model" / "ernie_config.json").read_text()), name=""
    )
    assert model.config.layer_norm_eps == 1e-5 and len(model.state_dict()) == 14 + 16 * 2
    model.save_pretrained(tmp_path / "saved")
    loaded = ErnieModelForPretraining.from_pretrained(tmp_path / "saved")
    assert loaded.config == model.config
    np.testing.assert_equal(loaded.weights(), model.weights())


def test_a_missing_head_is_started_and_reported(tmp_path, caplog):
    ErnieModel.from_pretrained(GOLDEN / "model").save_pretrained(tmp_path)
    ErnieModelForPretraining.from_pretrained(tmp_path)
    assert "no MLM head" in caplog.text and "no pair head" in caplog.text and "pooler" not in caplog.text


@pytest.mark.parametrize("ids, words", [([[1, 213]], "213.*vocab_size is 213"), ([[1] * 66], "65.*is 65")])
def test_a_lookup_past_a_table_is_refused(ids, words):
    with pytest.raises(InputError, match=words):
        ErnieModel.from_pretrained(GOLDEN / "model")(paddle.to_tensor(ids))


def test_albert_base_has_its_published_size():
    config = ErnieConfig.preset("base", vocab_size=30_000, embedding_size=128, share_layers=True)
    assert sum(math.prod(each.shape) for each in ErnieModel(config).parameters()) == 11_683_584

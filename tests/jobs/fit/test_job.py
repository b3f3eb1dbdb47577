import io
import math
import os
import signal
import sys

import numpy as np
import paddle
import pytest

from ernie_pt import FitOptions, InputError, fit
from ernie_pt.runs.metrics import read_metrics
from tests.support import fit_script, launch
from tests.support.fit_script import new_network, new_rows


def run(network, folder, rows, test=None, **options):
    settings = {"epochs": 2, "bsz": 8, "fused_ops": False, "threads": 1, **options}
    return fit(network, rows, test, options=FitOptions(save_dir=folder, **settings))


def weights(source):
    state = source.state_dict() if isinstance(source, paddle.nn.Layer) else paddle.load(str(source))
    return np.concatenate([each.numpy().ravel() for each in state.values()])


def scores(network, rows):
    """Paddle's own loss, and the accuracy, over the labels that count."""
    inputs, labels = map(np.stack, zip(*rows, strict=True))
    logits, labels = network(paddle.to_tensor(inputs[labels >= 0], "float32")), labels[labels >= 0]
    loss = paddle.nn.functional.cross_entropy(logits, paddle.to_tensor(labels))
    return loss, (logits.argmax(axis=-1).numpy() == labels).mean()


def test_the_default_update_is_plain_adam_on_the_mean_loss(tmp_path):
    rows, ours, theirs = new_rows(10), new_network(), new_network()
    run(ours, tmp_path, rows, epochs=5, bsz=4, global_bsz=10, fused_ops=True)
    adam = paddle.optimizer.Adam(1e-3, parameters=theirs.parameters())
    for _ in range(5):
        scores(theirs, rows)[0].backward()
        adam.step()
        adam.clear_grad()
    np.testing.assert_allclose(weights(ours), weights(theirs), atol=1e-6)
    np.testing.assert_array_equal(weights(tmp_path / "model.pdparams"), weights(ours))


def test_epoch_means_are_by_label_whatever_the_batches(tmp_path, capsys):
    rows, network = new_rows(17), new_network()
    rows[3] = (rows[3][0], np.full(5, -1))
    loss, accuracy = scores(network, rows)
    for size in (1, 8):
        result = run(network, tmp_path / str(size), rows, lr=0, bsz=size)
        expected = [{"epoch": epoch, "loss": loss.item(), "accuracy": accuracy} for epoch in (1, 2)]
        assert result.epochs == [pytest.approx(each, rel=1e-5) for each in expected]
    assert f"epoch 2/2 train: loss {result.epochs[1]['loss']:.5f}, accuracy " in capsys.readouterr().err


def test_each_epoch_is_tested_without_dropout_and_the_best_is_kept(tmp_path):
    network, test = new_network(dropout=0.3), new_rows(11, seed=1)
    result = run(network, tmp_path, new_rows(40), test, epochs=4, lr=0.03, best_metric="eval_loss")
    loss, accuracy = scores(network, test)
    assert result.metrics == pytest.approx({"eval_loss": loss.item(), "eval_accuracy": accuracy}, rel=1e-5)
    losses = [epoch["eval_loss"] for epoch in result.epochs]
    assert len(losses) == 4 and losses[-1] < 0.7 * losses[0]
    network.set_state_dict(paddle.load(str(tmp_path / "best" / "model.pdparams")))
    assert scores(network, test)[0].item() == pytest.approx(min(losses), rel=1e-5)


def test_the_token_schedule_counts_labels_and_stays_at_its_floor(tmp_path):
    rows = [(np.zeros((5, 4)), [-1, -1, 0, 1, 2])] * 4
    schedule = {"schedule": "cosine", "warmup_tokens": 12, "decay_tokens": 36, "min_lr_ratio": 0.1}
    run(new_network(), tmp_path, rows, epochs=4, bsz=2, lr=1.0, **schedule)
    falling = [(1 + math.cos(math.pi * done)) / 2 for done in (0.25, 0.5, 0.75)]
    assert [each["lr"] for each in read_metrics(tmp_path)] == pytest.approx([0.5, 1, *falling, 0.1, 0.1, 0.1])


def test_a_run_interrupted_inside_an_epoch_and_then_lengthened_equals_an_unbroken_one(tmp_path):
    rows, test = new_rows(30), new_rows(5, seed=1)
    unbroken, broken, calls = new_network(dropout=0.2), new_network(dropout=0.2), []
    expected = run(unbroken, tmp_path / "a", rows, test, epochs=3)

    def interrupt(*_):
        calls.append(None)
        if len(calls) == 6:
            os.kill(os.getpid(), signal.SIGINT)

    broken.register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(broken, tmp_path / "b", rows, test)
    assert read_metrics(tmp_path / "b")[-1]["step"] == 5  # of 4 an epoch; the sixth call is in that step
    resumed = new_network(seed=2, dropout=0.2)
    assert run(resumed, tmp_path / "b", rows, test, epochs=3) == expected
    np.testing.assert_array_equal(weights(resumed), weights(unbroken))

    with pytest.raises(InputError, match="training set: was 30 rows"):
        run(resumed, tmp_path / "b", new_rows(30, seed=5), epochs=4)


def test_two_ranks_equal_one_process(tmp_path):
    fit_script.train(tmp_path / "one")
    launch(2, fit_script.__file__, tmp_path / "two", cwd=tmp_path)
    one, two = (weights(tmp_path / name / "model.pdparams") for name in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=1e-6)
    for alone, shared in zip(read_metrics(tmp_path / "one"), read_metrics(tmp_path / "two"), strict=True):
        apart = {"tokens_per_s": 0, "data_wait": 0, "stage": 0}
        assert shared | apart == pytest.approx(alone | apart, rel=1e-4)


class Classifier(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.frozen, self.head = paddle.nn.Linear(2, 4), paddle.nn.Linear(4, 2)
        self.norm = paddle.nn.BatchNorm1D(4)
        self.frozen.weight.stop_gradient = True

    def forward(self, first, second):
        return self.head(self.norm(self.frozen(first + second)))


class NoisyRows(paddle.io.Dataset):
    random = np.random.default_rng(0)

    def __len__(self):
        return 16

    def __getitem__(self, row):
        return (paddle.to_tensor([row % 2, 0.0]), self.random.normal(0, 0.1, 2)), np.array([row % 2])


def test_several_inputs_frozen_weights_batch_norm_and_random_rows(tmp_path):
    paddle.seed(1)
    network = Classifier()
    frozen = network.frozen.weight.numpy()
    run(network, tmp_path, NoisyRows(), lr=0.1)
    assert run(network, tmp_path, NoisyRows(), lr=0.1, epochs=5).epochs[-1]["accuracy"] == 1
    np.testing.assert_array_equal(network.frozen.weight.numpy(), frozen)


def test_a_terminal_gets_two_bars(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    run(new_network(), tmp_path, new_rows(17))
    shown = sys.stderr.getvalue()
    assert all(part in shown for part in ("epoch 2, loss ", "| 2/2 [", "| 3/3 [", "epoch 2/2 train: "))


ROW = np.zeros((5, 4))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "training set is empty"),
        (iter([]), "needs a length"),
        ([ROW], "Row 0 of the training set must be a pair"),
        ([(ROW, [0] * 5), (ROW[:3], [0] * 3)], r"Row 1 .* Pad the rows"),
        ([(ROW, [0.5] * 5)], "a class is an integer"),
        ([("text", 1)], "only numbers"),
        ([(ROW, [3] * 5)], "A label is 3, but the network has 3 classes"),
        ([(ROW, [0] * 4)], r"logits have shape \[1, 5, 3\] and the labels \[1, 4\]"),
    ],
)
def test_bad_data_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        run(new_network(), tmp_path, rows)

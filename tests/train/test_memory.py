"""Runs that do not fit in memory, and the measurement that foresees it."""

import re
import resource

import numpy as np
import paddle
import pytest

from ernie_pt import FitOptions, InputError, fit
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.train.memory import footprint, meter
from tests.support import GOLDEN, pretraining, refusal, run_cli, small_runs
from tests.support.pretraining import assert_same_run

REMEDY = r"--bsz.*--accum_steps.*--recompute"


def give_room(monkeypatch, usable, most=None):
    monkeypatch.setattr(meter, "room", lambda: meter.Room(0, usable, most or usable))


def too_much():
    return paddle.empty([1 << 30, 1 << 28])  # more than any address space


class GreedyBackward(paddle.autograd.PyLayer):
    forward = staticmethod(lambda context, x: x * 1)
    backward = staticmethod(lambda context, gradient: too_much())


def raising(error):
    def spoil(loss):
        raise error

    return spoil


@pytest.mark.parametrize(
    "spoil, place, dry_run",
    [
        (lambda loss: too_much(), "host", False),
        (lambda loss: np.empty(1 << 58), "host", True),
        (GreedyBackward.apply, "host", False),
        (raising(MemoryError("\n\nOut of memory error on GPU 3. Cannot allocate 1.5GB")), "GPU", True),
        (raising(OSError("(External) CUDA error(2), out of memory.")), "GPU", False),
    ],
)
def test_a_failed_allocation_is_one_line_with_the_remedies(spoil, place, dry_run, tmp_path, monkeypatch):
    forward = LanguageObjective.forward
    monkeypatch.setattr(
        LanguageObjective,
        "forward",
        lambda self, batch: {"mlm_loss": spoil(forward(self, batch)["mlm_loss"])},
    )
    with pytest.raises(InputError, match=rf"^The {place} ran out of memory, with 3 .*{REMEDY}.*$") as caught:
        small_runs.train("pretrain", tmp_path, tmp_path / "run", dry_run=dry_run)
    assert isinstance(caught.value, MemoryError)  # which a program may catch, to try a smaller batch


def test_another_error_is_left_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(LanguageObjective, "forward", lambda self, batch: raising(RuntimeError("other"))(0))
    with pytest.raises(RuntimeError, match="other"):
        small_runs.train("pretrain", tmp_path, tmp_path / "run")


@pytest.mark.parametrize("job", ["pretrain", "distill"])
def test_a_huge_batch_is_refused_before_it_is_read(job, tmp_path, monkeypatch):
    give_room(monkeypatch, 2 << 30)
    with pytest.raises(InputError, match=rf"1,000,000 examples needs at least .* GB .*{REMEDY}"):
        small_runs.train(job, tmp_path, tmp_path / "run", bsz=1_000_000)
    assert not (tmp_path / "run").exists()


def test_a_huge_batch_of_a_small_data_set_is_only_that_set(tmp_path, monkeypatch):
    give_room(monkeypatch, 2 << 30)
    assert small_runs.train("finetune", tmp_path, tmp_path / "run", steps=2, bsz=1_000_000).finished


@pytest.mark.parametrize("job", small_runs.JOBS)
def test_the_measurement_leaves_the_run_bit_identical(job, tmp_path, monkeypatch):
    small_runs.train(job, tmp_path, tmp_path / "unmeasured", steps=4, bsz=6)
    found, measure = [], footprint.measure
    monkeypatch.setattr(
        footprint, "measure", lambda *arguments: found.append(measure(*arguments)) or found[0]
    )
    give_room(monkeypatch, 1, most=1 << 40)
    small_runs.train(job, tmp_path, tmp_path / "measured", steps=4, bsz=6)
    assert found[0].row_bytes > 0
    assert_same_run(tmp_path / "measured", tmp_path / "unmeasured")


def test_a_rows_cost_is_its_activations_and_statistics_are_put_back(tmp_path, monkeypatch):
    width, nn = 50_000, paddle.nn
    network = nn.Sequential(
        nn.BatchNorm1D(2), nn.Linear(2, width, bias_attr=False), nn.Tanh(), nn.Linear(width, 2)
    )
    rows = [(np.float32([number, 1]), number % 2) for number in range(1000)]
    give_room(monkeypatch, 10**8)
    with pytest.raises(InputError, match="1,000 examples") as caught:
        fit(network, rows, options=FitOptions(save_dir=tmp_path / "run", bsz=5000, fused_ops=False))
    megabytes = float(re.search(r"at least (\d+) MB", str(caught.value))[1])
    assert megabytes == pytest.approx(1000 * 2 * 4 * width / 1e6, rel=0.05)  # tanh's input and its output
    assert "--recompute" not in str(caught.value) and not network[0]._mean.numpy().any()


def capped(gigabytes):
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (gigabytes << 30,) * 2),
        "env": {"MIMALLOC_ARENA_RESERVE": "32MiB"},  # or mimalloc maps 1 GB that it never uses
    }


def new_model_flags(folder, **changes):
    data = pretraining.write_shard(folder / "train.gz", documents=100, words=40)
    new = {"from_pretrained": None, "vocab": GOLDEN / "vocab.txt", "recipe": "plain", "max_seqlen": 128}
    return pretraining.flags(data, folder / "run", **new, max_steps=2, **changes)


@pytest.mark.soak
@pytest.mark.parametrize("when", ["in training", "while the model is built"])
def test_base_under_a_cap_of_2_gb_gets_the_short_message(tmp_path, when):
    cap = capped(2) if when == "in training" else capped(2) | {"env": {}}
    said = refusal("pretrain", *new_model_flags(tmp_path, model="base", bsz=64), **cap)
    assert re.fullmatch(rf"error: .*memory.*{REMEDY}.*", said.splitlines()[-1])


@pytest.mark.soak
def test_the_batch_that_a_dry_run_finds_fits_and_three_times_it_does_not(tmp_path):
    flags = new_model_flags(tmp_path, model="tiny", bsz=32)
    table = run_cli("pretrain", *flags, "--dry_run", **capped(2)).stdout
    largest = int(re.search(r"--bsz (\d+) fits", table)[1])
    assert "memory" in refusal(
        "pretrain", *new_model_flags(tmp_path, model="tiny", bsz=3 * largest), **capped(2)
    )
    run_cli("pretrain", *new_model_flags(tmp_path, model="tiny", bsz=largest), **capped(2))

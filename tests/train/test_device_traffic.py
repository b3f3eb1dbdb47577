"""What a step would ask of a GPU, counted on the CPU: waits, copies and operator calls."""

import sys
from collections import Counter
from contextlib import closing

import paddle
import pytest

from ernie_pt import DistillOptions
from ernie_pt.jobs.distill.job import plan_run as plan_distillation
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.kernels import backend, cuda
from ernie_pt.kernels import device as transfer
from ernie_pt.kernels.operators import PLAIN, Operators, using
from ernie_pt.kernels.precision import Precision
from ernie_pt.runs.state import RunState
from ernie_pt.train import loop
from ernie_pt.train.parallel import ranks
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.update import Updater
from tests.support.counting import counting_operators
from tests.support.distilling import write_inputs
from tests.support.pretraining import column, options, settings, write_shard

READS = ("numpy", "item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__", "__array__")


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    return write_shard(tmp_path_factory.mktemp("data") / "a.gz")


@pytest.fixture
def gpu_operators(monkeypatch):
    """CUDA's optimizer, which also runs here, and an attention that reads of the rows what flash reads."""

    def attention(qkv, rows, heads, rate, bias=None):
        assert rows.device_bounds.dtype == paddle.int32
        return sum(heads.split(qkv))

    chosen = Operators(attention=attention, adamw_group=cuda.adamw_group)
    monkeypatch.setattr(backend, "choose_operators", lambda *_: chosen)
    return chosen


def traffic_of_last_step(monkeypatch, train):
    """Counted from the start of the last step but one to the start of the last."""
    traffic, marks = Counter(), []

    def counted(name, function):
        def call(*arguments, **keywords):
            traffic[name] += 1
            return function(*arguments, **keywords)

        return call

    def to_tensor(*arguments, **keywords):
        if not any(isinstance(each, paddle.CPUPlace) for each in arguments):
            is_upload = sys._getframe(1).f_code is transfer.upload.__code__
            traffic["queued copies" if is_upload else "blocking copies"] += 1
        return real_to_tensor(*arguments, **keywords)

    def begin(*arguments):
        marks.append(traffic.copy())
        return real_begin(*arguments)

    real_to_tensor, real_begin = paddle.to_tensor, Updater.begin
    for name in READS:
        monkeypatch.setattr(paddle.Tensor, name, counted("waits", getattr(paddle.Tensor, name)))
    monkeypatch.setattr(paddle, "to_tensor", to_tensor)
    monkeypatch.setattr(ranks.dist, "all_reduce", counted("meetings", lambda tensor: None))
    monkeypatch.setattr(Updater, "begin", begin)
    train()
    return marks[-1] - marks[-2]


@pytest.mark.parametrize("passes", [1, 3])
def test_a_step_waits_once_and_copies_each_batch_once(shard, tmp_path, monkeypatch, gpu_operators, passes):
    asked = options(shard, tmp_path, max_steps=3, accum_steps=passes)
    traffic = traffic_of_last_step(monkeypatch, lambda: loop.train(plan_run(asked)))
    assert traffic == {"waits": 1, "queued copies": passes}


@pytest.mark.parametrize("recipe", [{"layer_steps": 0}, {"layer_steps": 2, "max_steps": 2}])
def test_a_step_of_distillation_also_waits_once(tmp_path, monkeypatch, gpu_operators, recipe):
    asked = DistillOptions(**settings(save_dir=tmp_path / "run", **write_inputs(tmp_path) | recipe))
    traffic = traffic_of_last_step(monkeypatch, lambda: loop.train(plan_distillation(asked)))
    assert (traffic["waits"], traffic["blocking copies"]) == (1, 0)
    assert min(column(tmp_path / "run", "flops_per_s")) > 0


def test_ranks_meet_once_a_step_besides_the_gradients(shard, tmp_path, monkeypatch, gpu_operators):
    """The other rank is imagined, and adds nothing to any sum."""
    monkeypatch.setattr(loop, "Ranks", lambda *_: Ranks(0, 2))
    monkeypatch.setattr(Ranks, "connect", lambda self: None)
    monkeypatch.setattr(Ranks, "gather", lambda self, value: [value])
    asked = options(shard, tmp_path, max_steps=3)
    monkeypatch.setattr(paddle, "DataParallel", lambda layer: layer)
    traffic = traffic_of_last_step(monkeypatch, lambda: loop.train(plan_run(asked)))
    assert traffic == {"waits": 1, "meetings": 1, "queued copies": 2}  # the batch, and the next one's counts


def test_operator_calls_do_not_grow_with_the_batch_and_two_update_all_weights(shard, tmp_path, gpu_operators):
    counts = []
    for rows in (2, 20):
        run = plan_run(options(shard, tmp_path, bsz=rows, clip_norm=1e-3))
        updater = Updater(run.stages[0], Ranks(), Precision(), 0, True)
        state = RunState(identity={}, batch_options={}, global_batch=rows)
        with using(gpu_operators), closing(run.stages[0].stream.open(run.share)) as steps:
            outcomes = updater.take_steps(steps, state)
            next(outcomes)
            with counting_operators() as calls:
                next(outcomes)
        counts.append(calls)
    assert counts[0] == counts[1]
    assert [counts[0][name] for name in ("fused_adam_", "check_finite_and_unscale_", "adamw_")] == [2, 2, 0]
    assert counts[0].total() <= 170, counts[0]  # of a model of 2 layers and 46 tensors


def test_cudas_optimizer_follows_the_plain_one(shard, tmp_path, monkeypatch):
    for name in ("plain", "fused"):
        asked = options(shard, tmp_path / name, clip_norm=0.5, wd=0.5, fused_ops=name == "fused")
        chosen = Operators(adamw_group=cuda.adamw_group) if name == "fused" else PLAIN
        monkeypatch.setattr(backend, "choose_operators", lambda *_, chosen=chosen: chosen)
        loop.train(plan_run(asked))
    assert column(tmp_path / "fused", "loss") == pytest.approx(column(tmp_path / "plain", "loss"), abs=1e-5)


@pytest.mark.gpu
def test_an_upload_arrives_on_the_device():
    parts = transfer.upload_together([[1, 2], [], [3]])
    assert all(part.place.is_gpu_place() for part in parts)
    assert [part.tolist() for part in parts] == [[1, 2], [], [3]]

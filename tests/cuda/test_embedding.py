"""Embedding tasks on the CUDA operators follow the plain ones, and both passes drop the same."""

import logging

import numpy as np
import pytest

from ernie_pt import finetune
from ernie_pt.model.nn.multitask import MultiTaskModel
from tests.cuda.stand_ins import as_gpu
from tests.support.embedding import NO_DROPOUT, made_up
from tests.support.finetuning import options, write_tasks
from tests.support.pretraining import column

pytestmark = pytest.mark.stand_in


@pytest.mark.parametrize(("pooling", "bsz"), [("mean", 8), ("cls", 3)])
def test_the_losses_are_the_plain_ones(tmp_path, caplog, pooling, bsz):
    search, similar = made_up(tmp_path, pooling=pooling, widths=[8]), made_up(tmp_path, "b", scored=True)
    tasks = write_tasks(tmp_path, search=search, similar=similar)
    finetune(options(tasks, tmp_path / "plain", **NO_DROPOUT))
    with as_gpu((8, 6)), caplog.at_level(logging.INFO):
        finetune(options(tasks, tmp_path / "fused", fused_ops=True, bsz=bsz, global_bsz=8, **NO_DROPOUT))
    assert "fused operators 0." not in caplog.text.rpartition("Device")[2]
    assert "failed its check" not in caplog.text
    for name in ("loss", "grad_norm"):
        fused, plain = (column(tmp_path / folder, name) for folder in ("fused", "plain"))
        assert len(plain) == 6 and fused == pytest.approx(plain, rel=1e-3), name


@pytest.mark.parametrize("capability", [(8, 6), (7, 5)])
def test_the_second_pass_gives_the_vectors_of_the_first(tmp_path, monkeypatch, capability):
    forward, passes = MultiTaskModel.forward, []

    def recorded(self, *arguments):
        passes.append(forward(self, *arguments))
        return passes[-1]

    monkeypatch.setattr(MultiTaskModel, "forward", recorded)
    tasks = write_tasks(tmp_path, search=made_up(tmp_path, train=8))
    with as_gpu(capability):
        finetune(options(tasks, tmp_path / "run", fused_ops=True, dropout=0.3, bsz=4, global_bsz=8))
    first, _, second = passes[:3]
    assert first.stop_gradient and not second.stop_gradient
    np.testing.assert_allclose(second.numpy(), first.numpy(), atol=1e-5)

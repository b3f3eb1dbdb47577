"""Fine-tuning with MT-DNN's other optimizers and its clipping by tensor."""

import shutil

import numpy as np
import pytest

from ernie_pt.model.formats import read_model
from ernie_pt.runs import checkpoints
from tests.support import run_python, small_runs
from tests.support.pretraining import assert_same_run, column

SAME = {"steps": 18, "save_steps": 3, "keep_checkpoints": 9, "clip_tensor_norm": 0.05, "lr": 0.03}
each_rule = pytest.mark.parametrize("rule", ["radam", "sgd"])


def stopped_copy(source, target, step):
    shutil.copytree(source, target)
    checkpoints.discard_after(target, step)
    return target


@each_rule
def test_a_resume_is_exact(tmp_path, rule):
    small_runs.train("finetune", tmp_path, tmp_path / "whole", optimizer=rule, **SAME)
    resumed = stopped_copy(tmp_path / "whole", tmp_path / "resumed", 3)  # before RAdam rectifies
    small_runs.train("finetune", tmp_path, resumed, optimizer=rule, **SAME)
    assert_same_run(resumed, tmp_path / "whole")


def test_a_step_of_sgd_moves_no_tensor_further_than_its_limit(tmp_path):
    plain = {"optimizer": "sgd", "lr": 1.0, "wd": 0.0, "clip_norm": 0.0, "clip_tensor_norm": 0.01}
    small_runs.train("finetune", tmp_path, tmp_path / "run", steps=1, **plain)
    before, after = (read_model(tmp_path / name).weights for name in ("start", "run"))
    moves = np.array([np.linalg.norm(after[name] - before[name]) for name in before])
    assert moves.max() == pytest.approx(0.01, rel=1e-3)
    assert (moves > 0.00999).sum() > 3 and ((moves > 0) & (moves < 0.009)).any()


@pytest.mark.soak
@each_rule
def test_sharded_ranks_carry_on_as_one_process_does(tmp_path, rule):
    same = SAME | {"optimizer": rule, "dropout": 0.0, "dropout_p": 0.0, "global_bsz": 6, "fused_ops": False}
    whole = tmp_path / "whole"
    small_runs.train("finetune", tmp_path, whole, **same)
    sharded = stopped_copy(whole, tmp_path / "sharded", 3)
    run_python(
        *small_runs.launched("finetune", tmp_path, sharded, shard_optimizer=True, **same), cwd=tmp_path
    )
    np.testing.assert_allclose(column(sharded, "loss"), column(whole, "loss"), atol=1e-4)
    for part in ("weights", "moments"):
        found, wanted = (getattr(checkpoints.newest_intact(each), part)() for each in (sharded, whole))
        assert found.keys() == wanted.keys()
        for name, array in wanted.items():
            np.testing.assert_allclose(found[name], array, atol=1e-4, err_msg=name)

"""Moments dealt out among real ranks, against one process that keeps them all."""

import shutil

import numpy as np

from ernie_pt import pretrain
from ernie_pt.runs import checkpoints
from tests.support import launch
from tests.support.pretraining import SCRIPT, assert_close_runs, flags, options, write_shard

SAME = {"dropout": 0.0, "global_bsz": 6, "save_steps": 2, "keep_checkpoints": 3}
# Says what each rank really held.
SPY = f"""
import runpy, paddle
from ernie_pt.train.optim.sharded import ShardedOptimizer

def arrays(self, real=ShardedOptimizer.arrays):
    with open(f"held-{{paddle.distributed.get_rank()}}", "w") as file:
        print(sum(int(each.mean.size) for each in self._moments.values()), file=file)
    return real(self)

ShardedOptimizer.arrays = arrays
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


def keep_until(source, target, step):
    shutil.copytree(source, target)
    for checkpoint in checkpoints.newest_first(target):
        if checkpoint.state().step > step:
            shutil.rmtree(checkpoint.path)


def test_a_run_passes_from_one_process_to_sharded_ranks_and_back(tmp_path):
    shard, whole, sharded, back = (tmp_path / name for name in ("a.gz", "whole", "sharded", "back"))
    pretrain(options(write_shard(shard), whole, **SAME))
    keep_until(whole, sharded, 2)
    (tmp_path / "spy.py").write_text(SPY)
    launch(2, tmp_path / "spy.py", *flags(shard, sharded, **SAME), "--shard_optimizer", cwd=tmp_path)
    keep_until(sharded, back, 4)
    pretrain(options(shard, back, **SAME))

    wanted = checkpoints.newest_intact(whole).moments()
    for folder in (sharded, back):
        assert_close_runs(folder, whole)
        found = checkpoints.newest_intact(folder).moments()
        assert found.keys() == wanted.keys()
        for name, array in wanted.items():
            np.testing.assert_allclose(found[name], array, rtol=1e-2, atol=1e-6, err_msg=name)
    held = [int((tmp_path / f"held-{rank}").read_text()) for rank in (0, 1)]
    assert sum(held) == sum(array.size for name, array in wanted.items() if name.startswith("mean/"))
    assert max(held) < 0.55 * sum(held)

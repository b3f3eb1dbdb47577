"""Distillation in real processes: its commands, and two ranks against one process."""

import numpy as np
import pytest

from ernie_pt import DistillOptions, InputError, distill
from ernie_pt.cli import pretrain as pretrain_command
from ernie_pt.cli.flags import parse_flags
from ernie_pt.objectives.distill.layers import LAYER_TERMS
from tests.support import ROOT, launch, refusal
from tests.support.distilling import write_inputs
from tests.support.pretraining import column, flags, settings

# Runs a script of tools/, and leaves each rank's own weights.
WATCHER = """
import runpy, numpy, ernie_pt.jobs.distill.job as job
train = job.train
def watched(run):
    result = train(run)
    numpy.savez(f"rank{run.share.rank}", **{k: v.numpy() for k, v in run.network.state_dict().items()})
    return result
job.train = watched
runpy.run_path(SCRIPT, run_name="__main__")
"""


@pytest.mark.parametrize(
    "script, recipe",
    [("distill.py", {"joint_weight": 0.0}), ("pretrain.py", {"layer_steps": 0, "joint_weight": 1.0})],
    ids=["staged", "joint"],
)
def test_two_ranks_follow_one_process_through_every_stage(tmp_path, script, recipe):
    shared = write_inputs(tmp_path) | recipe | {"dropout": 0.0, "global_bsz": 7, "lr": 1e-3}
    (tmp_path / "watch.py").write_text(WATCHER.replace("SCRIPT", repr(str(ROOT / "tools" / script))))
    launch(2, tmp_path / "watch.py", *flags(save_dir=tmp_path / "two", bsz=3, **shared), cwd=tmp_path)
    distill(DistillOptions(**settings(save_dir=tmp_path / "one", bsz=7, **shared)))

    for name in (
        "loss",
        "grad_norm",
        "tokens",
        "soft_loss",
        *LAYER_TERMS,
        "eval_teacher_mlm_loss",
        "eval_mlm_loss",
    ):
        assert column(tmp_path / "one", name), name
        np.testing.assert_allclose(
            *(column(tmp_path / run, name) for run in ("two", "one")), 1e-4, err_msg=name
        )
    assert column(tmp_path / "two", "stage") == column(tmp_path / "one", "stage")
    np.testing.assert_equal(*(dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in (0, 1)))
    tables = [
        (tmp_path / "log" / f"workerlog.{rank}").read_text().count("parameters   tokens/s") for rank in (0, 1)
    ]
    assert tables == [1, 0]


@pytest.mark.parametrize("flag", ["--layer_steps 5", "--optimizer lamb", "--schedule mobilebert"])
def test_pretrain_refuses_the_flags_of_distillation_without_a_teacher(flag):
    with pytest.raises(InputError, match=f"{flag.split()[0]}.* is for distillation. Add --teacher"):
        parse_flags(pretrain_command.Options, f"--data_dir d --save_dir s {flag}".split(), None, None)


def test_distill_needs_a_teacher():
    assert "--teacher" in refusal("distill", "--data_dir", "d", "--save_dir", "s")

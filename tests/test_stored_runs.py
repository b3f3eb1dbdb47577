"""Runs that the first release stopped half way go on to the losses that it reached."""

import json
import shutil

import numpy as np
import pytest

from ernie_pt import FinetuneOptions, FitOptions, finetune, fit
from tests.support import STORED
from tests.support.fit_script import new_network, new_rows
from tests.support.pretraining import column, records

SAME = {"epochs": 2, "bsz": 4, "fused_ops": False}


def tune(folder):
    files = {"tasks": folder / "tasks.yaml", "from_pretrained": str(folder / "start")}
    still = {"dropout": 0.0, "dropout_p": 0.0}
    finetune(FinetuneOptions(save_dir=folder / "run", lr=3e-3, log_steps=1, **files, **still, **SAME))


def fit_rows(folder):
    fit(new_network(), new_rows(14), options=FitOptions(save_dir=folder / "run", **SAME))


@pytest.mark.parametrize("sample, carry_on", [("finetune-run-1", tune), ("fit-run-1", fit_rows)])
def test_a_stored_run_resumes(tmp_path, sample, carry_on):
    folder = shutil.copytree(STORED / sample, tmp_path / sample)
    stored, expected = records(folder / "run"), json.loads((folder / "expected_losses.json").read_text())
    assert 0 < stored[-1]["step"] < len(expected)
    carry_on(folder)
    assert records(folder / "run")[: len(stored)] == stored  # with their speeds, so it did not start again
    np.testing.assert_allclose(column(folder / "run", "loss"), expected, atol=1e-4)

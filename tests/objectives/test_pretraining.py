"""One more pretraining objective is one module and one entry in the table."""

import json

from tests.support import run_python
from tests.support.pretraining import column, flags, write_shard

MODULE = """
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.train.objective import Term


class WithSmallBias(LanguageObjective):
    def terms(self, step):
        return super().terms(step) | {"bias_loss": Term("tokens", 100.0)}

    def forward(self, batch):
        size = self.model.mlm_bias.square().sum()
        return super().forward(batch) | {"bias_loss": size * len(batch.token_ids)}
"""
PROGRAM = """
from ernie_pt.objectives.pretraining import OBJECTIVES, PretrainingObjective
OBJECTIVES["small_bias"] = PretrainingObjective(loss="small_bias:WithSmallBias")
from ernie_pt.cli.main import main
main()
"""


def test_a_made_up_objective_is_a_choice_of_the_flag_and_trains(tmp_path):
    (tmp_path / "small_bias.py").write_text(MODULE)
    chosen = flags(write_shard(tmp_path / "train.gz"), tmp_path / "run", objective="small_bias")
    run_python("-c", PROGRAM, "pretrain", *chosen, "--no_fused_ops", cwd=tmp_path)
    sizes = column(tmp_path / "run", "bias_loss")
    assert len(sizes) == 6 and sizes == sorted(sizes, reverse=True) and sizes[-1] < sizes[0]
    assert json.loads((tmp_path / "run" / "run.json").read_text())["options"]["objective"] == "small_bias"

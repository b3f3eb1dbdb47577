"""The `paddlenlp` extra holds numpy and huggingface_hub back. ernie-pt must work beside it."""

import numpy as np
import pytest

from ernie_pt.hub import locate
from ernie_pt.model.formats import read_model
from tests.interop.support import SMALL_BERT, run_in
from tests.support import GOLDEN
from tests.support.model_folders import assert_identical, save_random

pytestmark = pytest.mark.interop

BOTH_IN_ONE_PROCESS = """
import numpy, paddle, paddlenlp.transformers
from ernie_pt import ErnieModel, ErnieTokenizer

ids = paddle.to_tensor(ErnieTokenizer.from_pretrained("ours").encode("the keeper lit the lamp")[0][None])
ours = ErnieModel.from_pretrained("ours")
theirs = paddlenlp.transformers.AutoModel.from_pretrained("exported")
ours.eval(), theirs.eval()
numpy.savez("states.npz", ours=ours(ids)[1].numpy(), theirs=theirs(ids)[0].numpy())
"""


def test_the_data_commands_run(tmp_path):
    def command(*arguments):
        return run_in("paddlenlp", "-m", "ernie_pt", *arguments, scratch=tmp_path)

    command("vocab", GOLDEN / "input.txt", "--out", "vocab", "--size", 300)
    command("build", GOLDEN / "input.txt", "--vocab", "vocab", "--out", "shards", "--valid_ratio", 0)
    assert "[MASK]" in command("inspect", "shards")


def test_a_cached_model_passes_between_numpy_versions(tmp_path):
    locate(SMALL_BERT)
    run_in(
        "paddlenlp", "-m", "ernie_pt", "export", SMALL_BERT, "--format", "hf", "--out", "hf", scratch=tmp_path
    )
    run_in(
        "paddlenlp",
        "-m",
        "ernie_pt",
        "extend",
        "hf",
        "--max_positions",
        512,
        "--out",
        "own",
        scratch=tmp_path,
    )
    assert_identical(read_model(tmp_path / "own").weights, read_model(SMALL_BERT).weights)


def test_both_libraries_run_in_one_process(tmp_path):
    save_random(tmp_path / "ours")
    arguments = ("export", "ours", "--format", "paddlenlp", "--out", "exported")
    run_in("paddlenlp", "-m", "ernie_pt", *arguments, scratch=tmp_path)
    run_in("paddlenlp", "-c", BOTH_IN_ONE_PROCESS, scratch=tmp_path)
    states = np.load(tmp_path / "states.npz")
    np.testing.assert_allclose(states["ours"], states["theirs"], atol=1e-4)

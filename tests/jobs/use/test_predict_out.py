"""Where `predict` writes."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ernie_pt import InputError, PredictOptions, predict
from ernie_pt.jobs.common.trained_model import TrainedModel
from tests.support import STORED


def test_out_may_be_a_pipe_or_a_link_but_not_an_input(tmp_path):
    model = shutil.copytree(STORED / "tuned-v1", tmp_path / "model")
    task = next(name for name, head in TrainedModel.open(model).heads.items() if not head.reads_tokens)
    (file := tmp_path / "in.txt").write_text("a good film\n")

    def run(out):
        predict(PredictOptions(model=model, file=file, task=task, out=out))

    (link := tmp_path / "link").symlink_to("target")
    run(link)
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        run(pipe)
    assert link.is_symlink() and pipe.is_fifo() and received.result() == link.read_text() != ""
    with pytest.raises(InputError, match="is the input file"):
        run(model / "vocab.txt")

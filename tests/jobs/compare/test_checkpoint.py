import json
import shutil

import numpy as np
import pytest

from ernie_pt import CompareOptions, InputError, PretrainOptions, compare, finetune, pretrain
from ernie_pt.jobs.compare.checkpoint import open_checkpoint
from ernie_pt.model.formats import read_model
from ernie_pt.model.tensors import WORD_TABLE
from ernie_pt.runs import checkpoints
from tests.support import ROOT, STORED
from tests.support.finetuning import made_up, options, write_tasks

GOLDEN = ROOT / "tests" / "golden"


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """A run whose high rate makes the tables grow, so that its recipe scales them."""
    folder = tmp_path_factory.mktemp("pretrained")
    data = {"data_dir": [str(GOLDEN / "shard.gz")], "vocab": str(GOLDEN / "vocab.txt"), "num_workers": 0}
    size = {"model": str(STORED / "run-1" / "shape.json"), "max_seqlen": 32, "bsz": 4, "max_steps": 4}
    pretrain(
        PretrainOptions(
            save_dir=folder, recipe="quick", lr=0.05, save_steps=2, fused_ops=False, **data | size
        )
    )
    return folder


@pytest.fixture
def last(pretrained, tmp_path):
    return checkpoints.newest_first(shutil.copytree(pretrained, tmp_path / "run"))[0]


def assert_is_the_saved_model(checkpoint):
    found, saved = open_checkpoint(checkpoint.path).stored, read_model(checkpoint.path.parents[1])
    assert found.config == saved.config and WORD_TABLE in found.weights
    assert all(np.array_equal(array, saved.weights[name]) for name, array in found.weights.items())


def edit_run(checkpoint, **changes):
    file = checkpoint.path.parents[1] / "run.json"
    record = json.loads(file.read_text())
    file.write_text(json.dumps(record | {"options": record["options"] | changes}))


@pytest.mark.parametrize("prefix", ["", "model.", "student."])
def test_the_last_checkpoint_is_the_saved_model_with_its_small_tables(last, prefix):
    folder, weights = last.path.parents[1], last.weights()
    raw = next(array for name, array in weights.items() if name.endswith(WORD_TABLE))
    assert not np.array_equal(raw, read_model(folder).weights[WORD_TABLE])
    renamed = {prefix + name.removeprefix("model."): array for name, array in weights.items()}
    checkpoints.save(folder, last.state(), renamed | {"side.weight": raw}, last.moments(), keep=2)
    assert_is_the_saved_model(last)
    edit_run(last, recipe="plain")
    assert np.array_equal(open_checkpoint(last.path).stored.weights[WORD_TABLE], raw)


def test_a_checkpoint_of_fine_tuning_opens(tmp_path):
    finetune(options(write_tasks(tmp_path, t=made_up(tmp_path, "t", "regression")), tmp_path / "run"))
    assert_is_the_saved_model(checkpoints.newest_first(tmp_path / "run")[0])


def test_checkpoints_are_compared_by_their_own_weights(pretrained, tmp_path):
    rows = "".join(
        f"{text}\t{n}\n" for n, text in enumerate(["the", "a b", "of the", "and", "in a", "to it"])
    )
    (tmp_path / "t.tsv").write_text(f"text\tlabel\n{rows}")
    tasks = write_tasks(tmp_path, t={"task_type": "regression", "train": "t.tsv", "dev": "t.tsv"})
    models = [pretrained, *(each.path for each in checkpoints.newest_first(pretrained))]
    found = compare(
        CompareOptions(models=models, tasks=tasks, out=tmp_path / "out", seeds=0, fused_ops=False)
    )
    saved, last, earlier = (row.overall.mean for row in found.models)
    assert saved == last != earlier and len(list((tmp_path / "out" / "scores").iterdir())) == 2


def test_a_checkpoint_that_cannot_be_compared_is_refused_by_cause(last, tmp_path):
    with pytest.raises(InputError, match="keep it in its run's folder"):
        open_checkpoint(shutil.copytree(last.path, tmp_path / "a" / "copy"))
    edit_run(last, recipe="later")
    with pytest.raises(InputError, match="recipe 'later'"):
        open_checkpoint(last.path)
    file = last.path / "weights.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\x55")
    with pytest.raises(InputError, match="does not match its checksum"):
        open_checkpoint(last.path)
    edit_run(last, objective="rtd")
    with pytest.raises(InputError, match="--objective rtd"):
        open_checkpoint(last.path)


def test_a_checkpoint_with_side_heads_is_the_model_that_its_run_saved(tmp_path):
    data = {"data_dir": [str(GOLDEN / "shard.gz")], "vocab": str(GOLDEN / "vocab.txt"), "num_workers": 0}
    size = {"model": "tiny", "max_seqlen": 32, "bsz": 4, "max_steps": 2}
    pretrain(PretrainOptions(save_dir=tmp_path, fused_ops=False, **data | size))
    (checkpoint,) = checkpoints.newest_first(tmp_path)
    assert "matching.row_head.weight" in checkpoint.weights()
    assert_is_the_saved_model(checkpoint)

"""Small corpora and runs for the tests of training."""

import json

import numpy as np

from ernie_pt import PretrainOptions
from ernie_pt.model.formats import read_model
from propeller_data.shards.records import Document
from propeller_data.shards.writer import ShardWriter, pack_blocks
from tests.support import GOLDEN, ROOT

SPEED_KEYS = ("tokens_per_s", "flops_per_s", "data_wait")
SCRIPT = ROOT / "tools" / "pretrain.py"


def write_shard(path, documents=40, sentences=6, words=8, seed=0, highest_id=211):
    """Runs of rising ids in the golden vocabulary, so that there is something to learn."""
    random = np.random.default_rng(seed)
    made = []
    for _ in range(documents):
        lengths = random.integers(max(words // 2, 1), words + 1, sentences)
        ids = 4 + (random.integers(1000) + np.arange(lengths.sum())) % (highest_id - 3)
        made.append(Document(ids, np.concatenate([np.arange(length) for length in lengths]), lengths))
    with ShardWriter(path) as writer:
        for block in pack_blocks(made):
            writer.add(block)
    return path


def settings(data, save_dir, **changes):
    usual = {"from_pretrained": str(GOLDEN / "model"), "max_seqlen": 32, "bsz": 6, "max_steps": 6, "lr": 3e-3}
    usual |= {"warmup_steps": 2, "log_steps": 1, "num_workers": 0}
    return {"data_dir": str(data), "save_dir": save_dir, **usual, **changes}


def options(data, save_dir, **changes):
    return PretrainOptions(**settings(data, save_dir, **changes))


def flags(data, save_dir, **changes):
    pairs = settings(data, save_dir, **changes).items()
    return [word for name, value in pairs if value is not None for word in (f"--{name}", str(value))]


def records(save_dir):
    return [json.loads(line) for line in (save_dir / "metrics.jsonl").read_text().splitlines()]


def column(save_dir, name):
    return [record[name] for record in records(save_dir) if name in record]


def assert_same_run(one, other):
    """Bit for bit, but for speed."""
    logs = [[record | dict.fromkeys(SPEED_KEYS) for record in records(folder)] for folder in (one, other)]
    assert logs[0] == logs[1]
    np.testing.assert_equal(read_model(one).weights, read_model(other).weights)


def assert_close_runs(one, other):
    for name in ("loss", "mlm_loss", "pair_loss", "grad_norm", "eval_mlm_loss"):
        np.testing.assert_allclose(column(one, name), column(other, name), rtol=0, atol=1e-4, err_msg=name)
    assert column(one, "tokens") == column(other, "tokens") != []

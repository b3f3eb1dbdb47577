"""Real ranks under Paddle's launcher, against one process."""

import numpy as np

from ernie_pt import finetune
from tests.support import launch
from tests.support.finetuning import (
    SCRIPT,
    colour_row,
    flags,
    json_lines,
    made_up,
    options,
    write_rows,
    write_tasks,
)
from tests.support.pretraining import column, write_shard

# The launchable script, and then a record of each rank's own weights.
RECORDING = f"""
import runpy
import numpy as np
from ernie_pt.jobs.finetune import job as finetune

train = finetune.train

def recorded(run):
    result = train(run)
    np.savez(f"rank{{run.share.rank}}.npz", **{{k: v.numpy() for k, v in run.network.state_dict().items()}})
    return result

finetune.train = recorded
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


def test_uneven_files_in_length_bins_follow_one_process(tmp_path):
    random = np.random.default_rng(0)
    entry = made_up(tmp_path, "a", "classification", dev=5, longest=12) | {
        "train": [],
        "metrics": ["acc", "mcc"],
    }
    for count in (7, 20, 1):
        rows = [colour_row(random, longest=12) for _ in range(count)]
        entry["train"].append(write_rows(tmp_path / f"{count}.jsonl", rows).name)
    tasks = write_tasks(tmp_path, a=entry)
    same = {
        "bin_on": True,
        "bin_size": 4,
        "global_bsz": 7,
        "bsz": 2,
        "epochs": 2,
        "dropout": 0.0,
        "dropout_p": 0.0,
    }
    finetune(options(tasks, tmp_path / "one", **same))
    launch(2, SCRIPT, *flags(tasks, tmp_path / "two", no_fused_ops=True, **same), cwd=tmp_path)
    for name in ("step", "tokens", "loss", "grad_norm", "eval_a_acc", "eval_a_mcc"):
        np.testing.assert_allclose(column(tmp_path / "two", name), column(tmp_path / "one", name), atol=1e-3)
    assert [row["id"] for row in json_lines(tmp_path / "two" / "predictions" / "a_dev.jsonl")] == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_ranks_end_equal_with_alternating_heads_smart_and_masked_words(tmp_path):
    write_shard(tmp_path / "shard.gz", documents=8, highest_id=30)
    tasks = write_tasks(
        tmp_path,
        a=made_up(tmp_path, "a", "classification", train=17),
        b=made_up(tmp_path, "b", "span", train=9, dev=600),
        words={"task_type": "mlm", "train": "shard.gz"},
    )
    (tmp_path / "recording.py").write_text(RECORDING)
    launch(
        2, "recording.py", *flags(tasks, tmp_path / "run", bsz=2, accum_steps=2, adv_train=True), cwd=tmp_path
    )
    first, second = (dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in (0, 1))
    np.testing.assert_equal(first, second)
    assert all(column(tmp_path / "run", name) for name in ("adv_loss", "mlm_loss", "train_b_loss"))
    # The dev file spans several batches, so both ranks scored a part; the leader alone then scored it all.
    alone = json_lines(tmp_path / "run" / "predictions" / "b_dev.jsonl")
    truth = json_lines(tmp_path / "b-dev.jsonl")
    right = [
        p["answer"] == "".join(a["text"] for a in t["answers"]) for p, t in zip(alone, truth, strict=True)
    ]
    np.testing.assert_allclose(column(tmp_path / "run", "eval_b_em"), [100 * np.mean(right)])

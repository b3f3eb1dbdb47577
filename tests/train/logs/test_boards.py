"""What TensorBoard's reader and the files of the Weights & Biases client hold, against metrics.jsonl."""

import json
import shutil
import socket
import struct
import sys
import threading

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from ernie_pt import InputError, distill, finetune, pretrain
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.runs.options import LoopOptions
from ernie_pt.train.logs import boards
from tests.support import distilling, finetuning, pretraining, run_python
from tests.support.pretraining import records


@pytest.fixture
def run(tmp_path):
    data, held_out = (pretraining.write_shard(tmp_path / name, documents=8) for name in ("a.gz", "b.gz"))
    usual = {"eval_data": str(held_out), "eval_steps": 2, "save_steps": 4, "fused_ops": False}
    return lambda **changes: pretrain(pretraining.options(data, tmp_path / "run", **usual | changes))


def lose_the_last_save(folder):
    """As a kill does: the log and the boards are ahead of the checkpoint."""
    shutil.rmtree(max((folder / "checkpoints").glob("step-*")))


def logged(folder, name):
    return [(record["step"], pytest.approx(record[name])) for record in records(folder) if name in record]


def in_tensorboard(folder, tag):
    reader = EventAccumulator(str(folder / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    return [(event.step, event.tensor_proto.float_val[0]) for event in reader.Tensors(tag)]


def test_tensorboard_gets_what_it_missed_and_forgets_what_a_resume_repeats(run, tmp_path):
    folder = tmp_path / "run"
    run(max_steps=2)
    run(max_steps=7, tensorboard=True)
    before = logged(folder, "lr")
    lose_the_last_save(folder)
    run(max_steps=9, tensorboard=True)
    assert logged(folder, "lr")[4:7] != [(step, rate.expected) for step, rate in before[4:7]]
    for tag, name in {"train/lr": "lr", "train/loss": "loss", "eval/mlm_loss": "eval_mlm_loss"}.items():
        assert in_tensorboard(folder, tag) == logged(folder, name) != []


def test_distillation_and_fine_tuning_reach_tensorboard(tmp_path):
    inputs = distilling.write_inputs(tmp_path) | {"layer_steps": 1, "max_steps": 1, "fused_ops": False}
    distill(DistillOptions(**pretraining.settings(save_dir=tmp_path / "student", tensorboard=True, **inputs)))
    assert in_tensorboard(tmp_path / "student", "train/loss") == logged(tmp_path / "student", "loss")
    tasks = finetuning.write_tasks(tmp_path, colour=finetuning.made_up(tmp_path, "colour", "classification"))
    finetune(finetuning.options(tasks, tmp_path / "tuned", tensorboard=True))
    assert in_tensorboard(tmp_path / "tuned", "eval/score") == logged(tmp_path / "tuned", "eval_score")


def test_a_failing_board_is_named_once_and_catches_up_later(run, tmp_path, caplog, monkeypatch):
    from tensorboardX import RecordWriter

    def full(self):
        raise OSError("No space left")

    with monkeypatch.context() as patch:
        patch.setattr(RecordWriter, "flush", full)
        assert run(tensorboard=True).finished
    assert caplog.text.count("TensorBoard failed (OSError: No space left)") == 1
    run(tensorboard=True)
    assert in_tensorboard(tmp_path / "run", "train/loss") == logged(tmp_path / "run", "loss")


def test_a_board_that_hangs_holds_up_nothing(run, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(boards.EventFile, "write", lambda self, records: release.wait(60))
    monkeypatch.setattr(boards, "CLOSE_SECONDS", 0.01)
    assert run(tensorboard=True).finished
    (sender,) = [thread for thread in threading.enumerate() if thread.name == "TensorBoard"]
    release.set()
    sender.join()


FULL_FOR_A_WHILE = """
import pathlib, resource
from ernie_pt.runs.metrics import MetricsFile
log, usual = MetricsFile(pathlib.Path(), 0), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20, usual[1]))
for step in range(1, 5):
    log.write({"step": step})
log.sync()
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
log.write({"step": 5})
"""


def test_the_log_outlasts_a_full_disk(tmp_path):
    assert run_python("-c", FULL_FOR_A_WHILE, cwd=tmp_path).stderr.count("Cannot write metrics.jsonl") == 1
    assert records(tmp_path) == [{"step": step} for step in range(1, 6)]


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """The real client. Its server and its cloud's metadata address are a socket that nothing may call."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        settings = {"MODE": "offline", "ERROR_REPORTING": "false", "BASE_URL": address}
        settings |= {"X_STATS_COREWEAVE_METADATA_BASE_URL": address}
        settings |= dict.fromkeys(("X_DISABLE_STATS", "X_DISABLE_META", "X_DISABLE_MACHINE_INFO"), "true")
        settings |= dict.fromkeys(("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"), str(tmp_path / "client"))
        for name, value in settings.items():
            monkeypatch.setenv(f"WANDB_{name}", value)
        import wandb

        chosen = wandb.setup().settings
        assert chosen.x_disable_stats and chosen.x_stats_coreweave_metadata_base_url == address
        yield
        wandb.teardown()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def wandb_records(file):
    """The file is a LevelDB log: blocks of 32 KiB, in which a record may have several parts."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, parts = file.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if (left := -at % 32768) in range(1, 7):
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        parts, at = parts + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # whole, or the last part
            yield Record.FromString(parts)
            parts = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def in_wandb(folder, tag):
    stored = [
        record
        for file in sorted(folder.glob("wandb/offline-run-*/*.wandb"))
        for record in wandb_records(file)
    ]
    rows = [values(record.history.item) for record in stored if record.HasField("history")]
    return [(row["_step"], row[tag]) for row in rows if tag in row]


def test_wandb_has_one_run_with_each_step_once(run, tmp_path, offline):
    folder, options = tmp_path / "run", {"wandb": "team/encoders", "schedule": "constant"}
    run(max_steps=6, **options)
    lose_the_last_save(folder)
    run(max_steps=8, **options)

    files = sorted(folder.glob("wandb/offline-run-*/*.wandb"))
    stored = [record for file in files for record in wandb_records(file)]
    starts = [record.run for record in stored if record.HasField("run")]
    assert len(files) == 2 and len({start.run_id for start in starts}) == 1
    assert (starts[0].entity, starts[0].project, starts[0].display_name) == ("team", "encoders", "run")
    assert values(starts[0].config.update)["lr"] == 3e-3
    for tag, name in {"train/loss": "loss", "eval/mlm_loss": "eval_mlm_loss"}.items():
        assert in_wandb(folder, tag) == logged(folder, name) != []


KILLED = """
import os, pathlib
from ernie_pt.train.logs.wandb import WandbRun
from ernie_pt.runs.metrics import read_metrics
del os.environ["WANDB_SERVICE"]  # the client's own process must die with this one
WandbRun(pathlib.Path(), "encoders", 0).write(read_metrics(pathlib.Path()))
os.kill(os.getpid(), 9)
"""


def test_wandb_is_sent_again_what_a_kill_took_from_its_buffers(run, tmp_path, offline):
    folder = tmp_path / "run"
    run(max_steps=2)
    assert run_python("-c", KILLED, cwd=folder, check=False).returncode == -9
    run(max_steps=3, wandb="encoders")
    assert sorted(set(in_wandb(folder, "train/loss"))) == logged(folder, "loss")


def test_wandb_is_refused_at_once_if_it_cannot_work(monkeypatch):
    with pytest.raises(InputError, match="ENTITY/PROJECT"):
        LoopOptions(save_dir="run", wandb="a/b/c")
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"\[wandb\]"):
        LoopOptions(save_dir="run", wandb="encoders")

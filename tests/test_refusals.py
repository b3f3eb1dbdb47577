"""Bad input to real commands: each is refused by name, before training, within 30 s and 2 GB."""

import gzip
import json
import os
import pickle
import re
import shutil
import struct
import time
from contextlib import suppress

import psutil
import pytest
import zstandard

from tests.support import GOLDEN, Launch, pretraining, small_runs

pytestmark = pytest.mark.soak
MOST_SECONDS, MOST_BYTES = 30, 2 * 10**9
GOOD_SHARD = (GOLDEN / "shard.gz").read_bytes()


def refused(arguments, folder):
    """The message. The command is ended as soon as it passes either limit."""
    deadline = time.monotonic() + MOST_SECONDS
    with Launch(["-m", "ernie_pt", *arguments], folder) as launch:
        while launch.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [launch.process, *launch.process.children(recursive=True)]
                assert sum(each.memory_info().rss for each in family) < MOST_BYTES
            assert time.monotonic() < deadline, launch.output()
            time.sleep(0.02)
        assert launch.finish(timeout=5) == 1 and "Traceback" not in launch.output(), launch.output()
        assert not (folder / "run" / "metrics.jsonl").exists()
        return launch.output().partition("error: ")[2]


def written(path, content):
    path.write_bytes(content)
    return path


def huge(path, start=b""):
    """4 GB that take no room on disk."""
    os.truncate(written(path, start), 4 << 30)
    return path


def endless_line(path):
    """4 GB of one letter."""
    return written(path, gzip.compress(b"a" * (16 << 20), 1) * 256)


def bomb(path, start, filler):
    """3 GB in a small zstd file."""
    return written(
        path, zstandard.compress(start) + zstandard.compress(filler * ((1 << 24) // len(filler))) * 192
    )


def shard(content):
    return lambda folder: {"data_dir": written(folder / "bad.gz", content)}


def model_with(flag, change):
    def changes(folder):
        change(shutil.copytree(GOLDEN / "model", folder / "model"))
        return {flag: folder / "model"}

    return changes


def wider(model):
    path = model / "ernie_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"vocab_size": 10**12}))


def running_code(model):
    class Harm:
        def __reduce__(self):
            return os.mkdir, (str(model.parent / "harm"),)

    written(model / "saved_weights.pdparams", pickle.dumps({"word_emb.weight": Harm()}))


def options_running_code(folder):
    return {"config": written(folder / "a.yaml", b"seed: !!python/object/apply:os.mkdir {args: [harm]}")}


def huge_manifest(folder):
    return {"data_dir": huge(small_runs.built_folder(folder / "data") / "manifest.json").parent}


def cut_built_shard(folder):
    os.truncate(small_runs.built_folder(folder / "data") / "train-00001.gz", 50)
    return {"data_dir": folder / "data"}


def task_of(make):
    def changes(folder):
        text = f"a:\n  task_type: classification\n  train: {make(folder / 'rows.tsv.gz').name}\n"
        return {"tasks": written(folder / "other.yaml", text.encode())}

    return changes


BOTH_SHAPES = r"shape \[21\d, 32\], but the config calls for \[1000000000000, 32\]"
CASES = {
    "truncated shard": ("pretrain", shard(GOOD_SHARD[:-30]), r"bad\.gz.*cut short"),
    "truncated built shard": ("distill", cut_built_shard, r"train-00001\.gz.*cut short"),
    "empty shard": ("distill", shard(b""), r"bad\.gz.*is empty"),
    "shard that is not gzip": ("pretrain", shard(b"Some text.\n"), r"bad\.gz.*not gzip"),
    "absurd record length": (
        "pretrain",
        shard(gzip.compress(struct.pack("<i", 2**31 - 1)) + gzip.compress(bytes(16 << 20), 1) * 128),
        r"bad\.gz, record 1.*2,147,483,647 bytes, and the limit is 33,554,432",
    ),
    "huge manifest": ("pretrain", huge_manifest, r"manifest\.json is over the limit"),
    "no pairs": (
        "distill",
        lambda folder: {"data_dir": pretraining.write_shard(folder / "one.gz", sentences=1)},
        "--pair_task",
    ),
    "glob without a match": (
        "pretrain",
        lambda folder: {"data_dir": "none/*.gz"},
        r"none/\*\.gz.*matches no",
    ),
    "weights against config": ("finetune", model_with("from_pretrained", wider), BOTH_SHAPES),
    "teacher against config": ("distill", model_with("teacher", wider), BOTH_SHAPES),
    "huge config": (
        "pretrain",
        model_with("from_pretrained", lambda model: huge(model / "ernie_config.json", b"{")),
        r"ernie_config\.json.*at most 16 MB",
    ),
    "huge vocabulary": (
        "pretrain",
        lambda folder: {"vocab": endless_line(folder / "vocab.txt")},
        r"vocab\.txt, line 1.*over 16,000,000 characters",
    ),
    "huge line of a task": ("finetune", task_of(endless_line), r"rows\.tsv\.gz, line 1.*over 16,000,000"),
    "huge JSON list": (
        "finetune",
        task_of(
            lambda path: bomb(path.with_name("rows.json.zst"), b"[\n", b'{"text": "a b", "label": 0},\n')
        ),
        r"rows\.json\.zst holds over 1,073,741,824 bytes",
    ),
    "weights that would run code": ("finetune", model_with("from_pretrained", running_code), "would run"),
    "options that would run code": ("distill", options_running_code, r"a\.yaml: seed must be a value"),
    "too long for the model": ("pretrain", lambda folder: {"max_seqlen": 9999}, "is 9999, but .* 65 pos"),
    "too long for the teacher": ("distill", lambda folder: {"max_seqlen": 9999}, "is 9999, but .* 64 pos"),
    "too long to fine-tune": ("finetune", lambda folder: {"max_seqlen": 9999}, "is 9999, but .* 64 pos"),
    "rate out of range": ("pretrain", lambda folder: {"mask_rate": 15}, "--mask_rate is 15.*between 0 and 1"),
    "batch out of range": ("finetune", lambda folder: {"bsz": 10**12}, "over the limit.*--bsz"),
    "length out of range": (
        "pretrain",
        lambda folder: {"from_pretrained": None, "vocab": GOLDEN / "vocab.txt", "max_seqlen": 10**9},
        "--max_seqlen is 1000000000, but must be at most",
    ),
    "workers out of range": ("distill", lambda folder: {"num_workers": 257}, "--num_workers is 257"),
    "folder beneath a file": (
        "finetune",
        lambda folder: {"save_dir": written(folder / "file", b"") / "run"},
        r"Cannot write to .*file/run.*--save_dir",
    ),
    "unwritable folder": ("pretrain", lambda folder: {"save_dir": "/proc/run"}, "Cannot write to /proc/run"),
}


@pytest.mark.parametrize("case", CASES)
def test_bad_input_is_refused_quickly_and_by_name(case, tmp_path):
    job, make, words = CASES[case]
    changes = make(tmp_path)
    save_dir = changes.pop("save_dir", tmp_path / "run")
    flags = small_runs.flags(job, tmp_path, save_dir, fused_ops=False)
    for name, value in changes.items():
        if f"--{name}" in flags:
            del flags[(place := flags.index(f"--{name}")) : place + 2]
        flags += [] if value is None else [f"--{name}", value]
    message = refused([job, *flags], tmp_path)
    assert re.search(words, message), message
    assert not (tmp_path / "harm").exists()


@pytest.mark.parametrize(
    "name, start, filler, words",
    [
        ("a.json.zst", b'[{"text": "', b"a", "over 64,000,000 characters"),
        ("a.json.zst", b'{"a": [', b'"abcdefgh",\n', "over 64,000,000 characters"),
        ("a.json.zst", b"[\n", b" \n", "over 64,000,000 characters"),
        ("a.csv.zst", b'id,text\n1,"', b"a\n", "line 2: a cell starts with a quote"),
        ("a.csv.zst", b"id,text\n", b"\n", "over 2,000,000 lines in a row are blank"),
    ],
)
def test_a_small_file_that_holds_3_gb_is_refused(tmp_path, name, start, filler, words):
    bomb(tmp_path / name, start, filler)
    message = refused(["build", name, "--vocab", GOLDEN / "vocab.txt", "--out", "out"], tmp_path)
    assert name in message and words in message, message

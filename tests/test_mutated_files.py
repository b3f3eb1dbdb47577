"""Every reader of users' files, on mutated copies of good ones: a clean result, or our own error.

Records and manifests have such tests in `propeller_data/`. ERNIE_PT_MUTATIONS sets the copies of each file.
"""

import io
import json
import os
import random
import re
import shutil
from contextlib import redirect_stderr

import pytest

from ernie_pt import ErnieTokenizer, FinetuneOptions, InputError, PretrainOptions
from ernie_pt.cli.flags import parse_flags
from ernie_pt.jobs.finetune.data import load_task
from ernie_pt.model.formats import read_model, read_new_config
from ernie_pt.tasks.heads import read_heads
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tokenizer.formats.export import save_for_transformers
from propeller_data.shards.records import read_documents
from tests.support import GOLDEN, STORED, finetuning

COPIES = int(os.environ.get("ERNIE_PT_MUTATIONS", 60))
_BYTES = [b"", b"\0", b"\xff", b"\n", b"\t", b" ", b",", b":", b'"', b"-", b"[", b"{", b"9", b"*", b"&"]
_VALUES = [b"null", b"true", b"-1", b"0", b"1.5", b"1e999", b"NaN", b"9" * 30, b'""', b'"x"', b"[]", b"{}"]
_VALUES += [b"[[1]]", b'{"a": 1}', b'"\\ud800"', b'"\\u0000"']


def mutated(content, draw):
    """A few bytes changed, a cut, a part repeated, or a value of another kind, which still parses."""
    data, at = bytearray(content), draw.randrange(len(content))
    kind = draw.random()
    values = list(re.finditer(rb'"[^"\n]*"(?!:)|(?<=[ \t,\[])[\w.-]+(?=[,\]}\n])|\[[^][]*\]', content))
    if kind < 0.5 and values:
        data[slice(*draw.choice(values).span())] = draw.choice(_VALUES)
    elif kind < 0.7:
        data[at : at + draw.randrange(3)] = draw.choice(_BYTES)
    elif kind < 0.85:
        data[at] ^= 1 << draw.randrange(8)
    elif kind < 0.92:
        del data[at:]
    else:
        data[at:at] = data[draw.randrange(at + 1) : at]
    return bytes(data)


def check(path, read):
    read()
    good, draw, refused = path.read_bytes(), random.Random(path.name), 0
    for _ in range(COPIES):
        path.write_bytes(mutated(good, draw))
        try:
            read()
        except InputError:
            refused += 1
        except Exception as error:
            raise AssertionError(f"{path} now holds the copy that caused this") from error
    assert refused, "the reader did not look at the file"


def test_a_shard(tmp_path):
    path = tmp_path / "shard.gz"
    shutil.copy(GOLDEN / "shard.gz", path)
    check(path, lambda: list(read_documents(path)))


@pytest.mark.parametrize(
    "model, file",
    [
        ("model-v1", "ernie_config.json"),
        ("model-v2", "ernie_config.json"),
        ("model-v1", "saved_weights.pdparams"),
        ("model-torch", "config.json"),
        ("model-torch", "model.safetensors"),
        ("model-torch", "legacy.bin"),
        ("model-torch", "zip-bfloat16.bin"),
    ],
)
def test_a_model(tmp_path, model, file):
    folder = shutil.copytree(STORED / model, tmp_path / model)
    check(folder / file, lambda: read_model(folder, folder / file if file.endswith(".bin") else None))
    if file.endswith(".json"):
        shutil.copy(STORED / model / file, folder)
        check(folder / file, lambda: read_new_config(folder / file, 100))


@pytest.mark.parametrize("file", ["tasks.json", "task_heads.safetensors"])
def test_task_heads(tmp_path, file):
    folder = shutil.copytree(STORED / "tuned-v1", tmp_path / "model")
    width = read_model(folder).config.hidden_size
    check(folder / file, lambda: read_heads(folder, width))


def test_a_file_of_options(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text("data_dir: [a, b]\nsave_dir: run\nlr: 1e-4\nbsz: 8\nrecompute: true\npair_task: nsp\n")

    def read():
        try:
            with redirect_stderr(io.StringIO()) as message:
                parse_flags(PretrainOptions, ["--config", str(path)], None, None)
        except SystemExit:  # the flag parser's own refusal
            raise InputError(message.getvalue()) from None

    check(path, read)


@pytest.mark.parametrize(
    "kind, file",
    [
        ("wordpiece", "vocab.txt"),
        ("wordpiece", "tokenizer_rules.json"),
        ("wordpiece", "tokenizer.json"),
        ("wordpiece", "tokenizer_config.json"),
        ("sentencepiece", "spiece.model"),
        ("sentencepiece", "tokenizer_rules.json"),
        ("sentencepiece", "tokenizer.json"),
    ],
)
def test_a_vocabulary(tmp_path, kind, file):
    source, folder = STORED / f"vocab-v1-{kind}", tmp_path / "vocab"
    if (source / file).exists():
        shutil.copytree(source, folder)
    else:
        save_for_transformers(ErnieTokenizer.from_pretrained(source), folder)
        (folder / "tokenizer_rules.json").unlink()

    def read():
        tokenizer = ErnieTokenizer.from_pretrained(folder / file if file == "tokenizer.json" else folder)
        ids, _ = tokenizer.encode("The river, 北京 [MASK].", "A second one")
        assert tokenizer.fingerprint and max(ids) < len(tokenizer)
        tokenizer.decode(ids)

    check(folder / file, read)


_SQUAD = {"id": "q", "question": "who", "answers": [{"text": "ann", "answer_start": 3}]}
_TASK_FILES = {
    "a.tsv": ("classification", "id\ttext\tlabel\n1\tw1 red\tred\n2\tw2 blue\tblue\n3\tw3 red\tred\n"),
    "a.csv": ("regression", 'text,label\n"w1, red",0.5\n"w2 ""blue""",1.5\nw3,2\n'),
    "a.conll": ("tagging", "ann B-PER\nbob I-PER\nw1 O\n\nred B-COL\nw2 O\n"),
    "a.json": ("span", json.dumps({"data": [{"paragraphs": [{"context": "w1 ann w2", "qas": [_SQUAD]}]}]})),
}


def read_tasks(path):
    options = FinetuneOptions(tasks=path, from_pretrained="none", save_dir="none")
    for entry in read_task_file(path, None, [], []):
        load_task(entry, finetuning.TOKENIZER, options, None)


@pytest.mark.parametrize("file", [*finetuning.MAKERS, *_TASK_FILES])
def test_a_tasks_rows(tmp_path, file):
    if file in _TASK_FILES:
        entry = {"task_type": _TASK_FILES[file][0], "train": file}
        (tmp_path / file).write_text(_TASK_FILES[file][1])
    else:
        entry = finetuning.made_up(tmp_path, file, file, train=4)
    entry["dev"] = entry["train"]
    tasks = finetuning.write_tasks(tmp_path, task=entry)
    check(tmp_path / entry["train"], lambda: read_tasks(tasks))


@pytest.mark.parametrize(
    "content",
    [
        "a:\n  task_type: classification\n  train: [a_train.csv]\n  dev: {easy: a_train.csv}\n"
        "  text: [text]\n  label: label\n  labels: [red, blue]\n  metrics: [acc]\n  dropout_p: 0.2\n",
        "a:\n  task_type: Classification\n  data_format: PremiseOnly\n  n_class: 2\n  labels: [red, blue]\n"
        "  metric_meta: [ACC]\n  loss: CeCriterion\n  enable_san: false\n  split_names: [train]\n",
    ],
    ids=["ours", "MT-DNN's"],
)
def test_a_task_file(tmp_path, content):
    (tmp_path / "a_train.csv").write_text("text,label\nw1,red\nw2,blue\n")
    (tmp_path / "a_train.tsv").write_text("1\tred\tw1\n2\tblue\tw2\n")
    (tmp_path / "tasks.yaml").write_text(content)
    check(tmp_path / "tasks.yaml", lambda: read_tasks(tmp_path / "tasks.yaml"))

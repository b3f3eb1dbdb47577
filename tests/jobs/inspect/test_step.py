"""`inspect RUN --step N`, against the batches that a run really trained on."""

import re
import shutil

import numpy as np
import pytest

from ernie_pt import ErnieTokenizer, InputError, InspectOptions, finetune, inspect, pretrain
from ernie_pt.cli.inspect_text import format_report
from ernie_pt.train.update import Updater
from propeller_data.streams.pretraining import PretrainStream
from tests.support import GOLDEN, finetuning, pretraining, small_runs


@pytest.fixture
def trained(monkeypatch):
    """The ids of each step."""
    steps, begin = [], Updater.begin

    def noting(self, batches, *rest):
        steps.append(np.concatenate([batch.token_ids for batch in batches]).tolist())
        return begin(self, batches, *rest)

    monkeypatch.setattr(Updater, "begin", noting)
    return steps


def batch_of(folder, step):
    return inspect(InspectOptions(data=str(folder), step=step))


def ids_in(report, vocabulary):
    rows = [row for each in report["examples"] for row in each.get("rows") or [each["tokens"]]]
    tokens = [token for row in rows for token in row]
    return list(ErnieTokenizer.from_pretrained(vocabulary).convert_tokens_to_ids(tokens))


@pytest.mark.parametrize("job", small_runs.JOBS)
def test_a_step_is_printed_as_it_was_trained_on(job, tmp_path, trained):
    run = tmp_path / "run"
    small_runs.train(job, tmp_path, run, steps=12, save_steps=4, keep_checkpoints=3, accum_steps=2)
    for step in (1, 3, 5, 7, 9, 12):  # before any checkpoint, just after one, and at the stages' edges
        report = batch_of(run, step)
        assert ids_in(report, run) == trained[step - 1], step
    assert f"Example 6, from {tmp_path}" in format_report(report, colour=False)
    with pytest.raises(InputError, match=r"--step is 13, but .* has 12 steps"):
        batch_of(run, 13)


def test_a_tasks_example_names_its_line_and_masked_words_their_record(tmp_path, trained):
    (tmp_path / "words.txt").write_text("w1 w2 w3 red .\nw4 w5 blue .\n\n" + "w6 w7 ann .\nw8 bob .\n" * 9)
    colour = finetuning.made_up(tmp_path, "colour", "classification")
    tasks = finetuning.write_tasks(tmp_path, colour=colour, words={"task_type": "mlm", "train": "words.txt"})
    steps = finetune(finetuning.options(tasks, tmp_path / "run", epochs=2, save_steps=3)).step
    rows, kinds = finetuning.json_lines(tmp_path / colour["train"]), set()
    for step in range(steps // 2 + 1, steps + 1):
        report = batch_of(tmp_path / "run", step)
        assert ids_in(report, tmp_path / "run") == trained[step - 1]
        for example in report["examples"]:
            kind, number = re.search(r", (line|record) (\d+)$", example["origin"]).groups()
            kinds.add(kind)
            if kind == "line":
                assert example["rows"] == [["[CLS]", *rows[int(number) - 1]["text"].split(), "[SEP]"]]
    assert kinds == {"line", "record"}


def test_only_the_steps_since_the_nearest_checkpoint_are_read_again(tmp_path, monkeypatch):
    small_runs.train("pretrain", tmp_path, tmp_path / "run", steps=9, save_steps=6)
    opened, real = [], PretrainStream.open

    def noting(self, share, state):
        opened.append(state and state["examples"])
        return real(self, share, state)

    monkeypatch.setattr(PretrainStream, "open", noting)
    batch_of(tmp_path / "run", 9)
    assert opened == [6 * 3, 8 * 3]


def test_non_finite_steps_name_their_batch_which_prints_from_any_directory(tmp_path, monkeypatch, trained):
    """The rate overflows the weights, long before the first save."""
    pretraining.write_shard(tmp_path / "a.gz")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="not finite") as stop:
        pretrain(pretraining.options("a.gz", "my run", lr=1e30, max_steps=None, epochs=20, fused_ops=False))
    first = int(re.search(r"ernie-pt inspect 'my run' --step (\d+)$", str(stop.value))[1])
    log = pretraining.records(tmp_path / "my run")
    assert first == min(record["step"] for record in log if record["skipped_steps"]) > 1

    monkeypatch.chdir(tmp_path.parent)
    report = batch_of(tmp_path / "my run", first)
    assert ids_in(report, GOLDEN / "model") == trained[first - 1]
    assert set(re.findall(r"\n  (.*)", str(stop.value))) == {each["origin"] for each in report["examples"]}


def test_what_would_print_another_batch_is_refused(tmp_path):
    run = tmp_path / "run"
    with pytest.raises(InputError, match=r"has no run\.json"):
        batch_of(tmp_path, 1)
    small_runs.train("pretrain", tmp_path, run, steps=1)
    shutil.copy(tmp_path / "valid.gz", tmp_path / "train.gz")
    with pytest.raises(InputError, match="data: was"):
        batch_of(run, 1)
    (run / "run.json").write_text('{"job": "pretrain", "options": {"max_seqlen": "long"}}')
    with pytest.raises(InputError, match="wrong type"):
        batch_of(run, 1)

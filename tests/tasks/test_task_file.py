import shutil
from pathlib import Path

import pytest

from ernie_pt import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.given.tasks import GivenTasks
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.training.splits import read_training
from ernie_pt.tasks.types.table import type_of

MT_DNN = """
nli:
  task_type: Classification
  data_format: PremiseAndOneHypothesis
  n_class: 2
  labels: [no, yes]
  metric_meta: [ACC, F1MAC]
  loss: CeCriterion
  kd_loss: MseCriterion
  adv_loss: NsSymKlCriterion
  enable_san: false
  dropout_p: 0.3
  split_names: [train, easy_dev, hard_dev, easy_test, hard_test]
cola:
  task_type: Classification
  data_format: PremiseOnly
  n_class: 3
absent:
  task_type: SeqenceLabeling
  data_format: Seqence
"""


def folder_with(tmp_path, yaml, *names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "tasks.yaml").write_text(yaml)
    return tmp_path / "tasks.yaml"


@pytest.fixture
def mtdnn(tmp_path):
    files = (
        "nli_train.json nli_train.tsv nli_extra_train.tsv nli_easy_dev.tsv nli_hard_dev.tsv nli_easy_test.tsv"
    )
    return folder_with(tmp_path, MT_DNN, *files.split(), "cola_train.tsv")


def test_mtdnns_file_as_it_is(mtdnn, caplog):
    nli, cola = read_task_file(mtdnn)
    assert (nli.task.labels, nli.task.metrics) == (("no", "yes"), ("acc", "f1mac"))
    assert (nli.kd_loss, nli.adv_loss, nli.dropout) == ("mse", "nssymkl", 0.3)
    assert [path.name for path in nli.train] == ["nli_train.json"]
    assert (list(nli.dev), list(nli.test)) == (["nli_easy", "nli_hard"], ["nli_easy"])
    assert cola.task.labels == ("0", "1", "2") and not cola.dev
    assert "absent is left out" in caplog.text


def test_named_data_sets_choose_the_main_task_and_join_their_files(mtdnn):
    cola, nli = read_task_file(mtdnn, None, ["cola", "nli", "nli_extra"], ["nli_hard"])
    assert cola.task.name == "cola"
    assert [path.name for path in nli.train] == ["nli_train.json", "nli_extra_train.tsv"]
    assert list(nli.dev) == ["nli_hard"] and not nli.test


@pytest.mark.parametrize(
    "train, test, message",
    [
        (["cola"], ["nli_easy"], "'nli_easy', which is not a task that this run trains: cola"),
        (["rte"], [], "'rte', which is not a task of .*: nli, cola, absent"),
        (["absent"], [], "has no absent_train.json or .tsv"),
        (["nli"], ["nli_medium"], "'nli_medium', which has no dev or test file"),
    ],
)
def test_a_wrong_data_set_is_named(mtdnn, train, test, message):
    with pytest.raises(InputError, match=message):
        read_task_file(mtdnn, None, train, test)


def test_our_paths_are_relative_to_the_file(tmp_path):
    yaml = "a: &a\n  task_type: regression\n  train: [d/x.tsv, d\\y.tsv]\n  dev: {in: d/x.tsv}\n"
    yaml += "b:\n  <<: *a\n  dev:\n"
    first, second = read_task_file(folder_with(tmp_path, yaml, "d/x.tsv", "d/y.tsv"))
    assert first.train == second.train == [tmp_path / "d" / "x.tsv", tmp_path / "d" / "y.tsv"]
    assert first.dev == {"a_in": tmp_path / "d" / "x.tsv"} and not second.dev


@pytest.mark.parametrize(
    "line, message",
    [
        ("  enable_san: true", "line 4: the SAN head compares two texts"),
        ("  metric: acc", "line 4: there is no key 'metric'. Did you mean metrics?"),
        ("  metrics: [pearson]", "line 4: metrics cannot be 'pearson' here"),
        ("  dev: gone.tsv", "line 4: there is no file .*gone.tsv"),
        ("  train: y.tsv", "line 4: 'train' is also on line 3"),
        ("  text: [a, b, c]", "line 4: text names 3 columns"),
        ("  labels: [a, b]\n  n_class: 3", "line 5: n_class is 3, but there are 2 labels"),
        ("  dropout_p: much", "line 4: dropout_p is 'much'"),
        ("  loss: MseCriterion", "line 4: loss cannot be 'mse' here"),
        ("  text: [a", "line 4: not valid YAML"),
        ("../up: {}", "line 4: the name '../up' may have only letters"),
        ("b: classification", "line 4: expected a task's name"),
        ("b: {task_type: tagging}", "line 4: the task b needs `train`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, message):
    path = folder_with(tmp_path, f"a:\n  task_type: classification\n  train: x.tsv\n{line}", "x.tsv")
    with pytest.raises(InputError, match=message):
        read_task_file(path)


def test_mtdnns_later_types_and_repeated_keys(tmp_path):
    for name in ("span.yml", "repeated-key.yml"):
        shutil.copy(Path(__file__).parent / "cases" / name, tmp_path)
    row = '{"question": "who", "context": "Ann", "answer": [{"text": "Ann", "answer_start": 0}]}'
    (tmp_path / "qa_train.json").write_text(row)
    (tmp_path / "mood_train.tsv").write_text("7\t1\tgood\n")
    for name, label in ("span.yml", [("Ann", 0)]), ("repeated-key.yml", "1"):
        (entry,) = read_task_file(tmp_path / name)
        assert [example.label for example in read_training(entry, None)[1]] == [label]
    with pytest.raises(
        InputError, match="line 2: a has MT-DNN's type SeqenceGeneration, for which there is no"
    ):
        read_task_file(folder_with(tmp_path, "a:\n  task_type: SeqenceGeneration\n  data_format: CLUE_GEN"))


@pytest.mark.parametrize(
    "task, message",
    [
        ({"metric": "acc"}, "the given tasks: there is no key 'metric'. Did you mean metrics?"),
        ({"train": ["gone.tsv"]}, "the given tasks: there is no file 'gone.tsv'.$"),
        ({"train": ["a text"]}, "a's train rows, item 1: there is no 'label'"),
        ({"train": [("a text", "yes")]}, "item 1: expected a string or a dict"),
        ({"train": []}, "a's train rows has no examples"),
        ({"train": 3}, "expected an iterable of strings or dicts"),
    ],
)
def test_a_mistake_in_a_dict_of_tasks_is_named(task, message):
    with pytest.raises(InputError, match=message):
        (entry,) = read_task_file(GivenTasks({"a": {"task_type": "classification", **task}}))
        read_training(entry, None)


def test_labels_are_sorted_and_their_spellings_joined(caplog):
    def found(*labels):
        task = Task(name="t", task_type="classification", label="label")
        return type_of(task).find_labels(task, [Example(0, "", [], label) for label in labels])

    assert found("10", "9", "-1", "9.0", "9") == ("-1", "9", "10")
    assert found("true", "False", "TRUE", "true") == ("False", "true")
    assert "'true', 'TRUE' count as one label" in caplog.text
    assert found(*["pos", "neg", "ｎｅｇ"] * 10, "pos.") == ("neg", "pos", "pos.")
    assert "may be misspelt: 'pos.'" in caplog.text
    with pytest.raises(InputError, match="has 'same'"):
        found("same", "same")

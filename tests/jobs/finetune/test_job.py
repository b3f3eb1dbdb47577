import json
import logging

import numpy as np
import pytest

from ernie_pt import (
    ErnieModel,
    EvaluateOptions,
    FinetuneOptions,
    InputError,
    PredictOptions,
    evaluate,
    finetune,
    predict,
)
from ernie_pt.model.formats import read_model
from ernie_pt.objectives.supervised.objective import TaskObjective
from ernie_pt.tasks.heads import read_heads
from ernie_pt.train.guards.stop import StopRequest
from tests.support import ROOT
from tests.support.finetuning import (
    TOKENIZER,
    json_lines,
    made_up,
    options,
    save_model,
    sentence,
    settings,
    write_rows,
    write_tasks,
)
from tests.support.pretraining import assert_same_run, column, write_shard
from tests.train.test_half_precision import emulate_fp16


def head_weights(folder):
    return {name: head.weight for name, head in read_heads(folder, 32).items()}


@pytest.fixture
def colours(tmp_path):
    return write_tasks(tmp_path, a=made_up(tmp_path, "a", "classification"))


@pytest.mark.parametrize(
    "task_type, metric",
    [
        ("classification", "acc"),
        ("regression", "pearson"),
        ("tagging", "f1"),
        ("ranking", "top1"),
        ("span", "em"),
        ("multilabel", "f1mic"),
    ],
)
def test_each_head_learns_a_made_up_task(tmp_path, task_type, metric):
    tasks = write_tasks(tmp_path, T=made_up(tmp_path, "t", task_type, train=300, dev=100))
    epochs = 16 if task_type == "multilabel" else 3  # random weights learn its labels one after another
    result = finetune(options(tasks, tmp_path / "run", epochs=epochs, bsz=16, dropout=0.0, fused_ops=True))
    scores = column(tmp_path / "run", f"eval_t_{metric}")
    assert len(scores) == epochs and result.metrics[f"eval_t_{metric}"] == scores[-1] > 95


def test_a_ranking_head_with_named_grades_trains_on(tmp_path, caplog):
    rows = [{"query": "who", "candidate": ["ann", "red"], "label": ["good", "bad"]}] * 4
    entry = {"task_type": "ranking", "train": write_rows(tmp_path / "a.jsonl", rows).name}
    tasks = write_tasks(tmp_path, T=entry | {"labels": ["bad", "good"]})
    finetune(options(tasks, tmp_path / "first"))
    with caplog.at_level("INFO"):
        finetune(options(tasks, tmp_path / "second", from_pretrained=tmp_path / "first"))
    assert "T goes on from the model's own head" in caplog.text


def test_a_stopped_run_resumes_bit_for_bit(tmp_path, monkeypatch):
    write_shard(tmp_path / "shard.gz", documents=12, highest_id=30)
    tasks = write_tasks(
        tmp_path,
        a=made_up(tmp_path, "a", "classification"),
        b=made_up(tmp_path, "b", "tagging"),
        words={"task_type": "mlm", "train": "shard.gz", "dev": "shard.gz", "pair_task": "sop"},
    )
    same = {
        "epochs": 2,
        "bsz": 4,
        "accum_steps": 2,
        "adv_train": True,
        "dropout_w": 0.1,
        "optimizer": "adamax",
    }
    whole = finetune(options(tasks, tmp_path / "whole", **same))
    assert {"eval_a_acc", "eval_b_f1", "eval_words_acc", "eval_words_loss"} < whole.metrics.keys()
    assert all(
        column(tmp_path / "whole", name) for name in ("mlm_loss", "pair_loss", "adv_loss", "train_b_loss")
    )
    polls = iter(range(1, 1000))
    monkeypatch.setattr(StopRequest, "is_due", lambda self: next(polls) % 8 == 0)
    stops = 0
    while not finetune(options(tasks, tmp_path / "parts", **same)).finished:
        stops += 1
    assert stops >= 2
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    np.testing.assert_equal(head_weights(tmp_path / "whole"), head_weights(tmp_path / "parts"))

    write_rows(tmp_path / "a-train.jsonl", json_lines(tmp_path / "a-train.jsonl")[::-1])
    with pytest.raises(InputError, match=r"holds a different run:\s+data: was"):
        finetune(options(tasks, tmp_path / "parts", **same))


def test_the_rate_warms_up_for_a_tenth_and_ends_its_fall_under_a_ratio(tmp_path):
    entries = {
        name: made_up(tmp_path, name, "regression", train=rows) for name, rows in (("a", 29), ("b", 80))
    }
    finetune(options(write_tasks(tmp_path, **entries), tmp_path / "run", epochs=5, ratio=0.5, eval_steps=20))
    expected = np.concatenate([np.arange(1, 4) / 3, np.arange(27, 0, -1) / 27]) * 3e-3
    np.testing.assert_allclose(column(tmp_path / "run", "lr"), expected)
    assert len(column(tmp_path / "run", "eval_score")) == 2


def test_the_best_model_is_kept_with_its_own_predictions(tmp_path):
    entry = made_up(tmp_path, "a", "classification", train=200, dev=40, classes=2)
    swapped = {"red": "green", "green": "red"}
    rows = [row | {"label": swapped[row["label"]]} for row in json_lines(tmp_path / entry["dev"])]
    write_rows(tmp_path / entry["dev"], rows)
    write_rows(tmp_path / "test.jsonl", [{"id": "x", "text": "w1 red"}])
    run = tmp_path / "run"
    finetune(
        options(
            write_tasks(tmp_path, glossary=entry | {"test": "test.jsonl"}),
            run,
            epochs=2,
            eval_steps=2,
            best_metric="eval_glossary_acc",
        )
    )
    scores = column(run, "eval_glossary_acc")
    for folder, expected in ((run, scores[-1]), (run / "best", max(scores))):
        assert json.loads((folder / "predictions" / "scores.json").read_text()) == {
            "glossary_dev": {"acc": expected}
        }
    assert max(scores) > scores[-1]
    assert [(row["id"], row["label"]) for row in json_lines(run / "predictions" / "glossary_test.jsonl")] == [
        ("x", "red")
    ]


def test_a_frozen_and_shortened_encoder_is_an_ordinary_model(colours, tmp_path):
    finetune(options(colours, tmp_path / "run", freeze_encoder=True, num_hidden_layers=1, init_ratio=0))
    before, after = read_model(tmp_path / "start").weights, read_model(tmp_path / "run").weights
    np.testing.assert_equal(after, {name: each for name, each in before.items() if "block.1" not in name})
    assert np.abs(head_weights(tmp_path / "run")["a"]).min() > 0
    assert ErnieModel.from_pretrained(tmp_path / "run").config.num_hidden_layers == 1


def test_each_layer_down_moves_by_the_decay(colours, tmp_path):
    finetune(options(colours, tmp_path / "run", max_steps=1, layer_decay=0.5, wd=0, lr=1e-2))
    before, after = read_model(tmp_path / "start").weights, read_model(tmp_path / "run").weights
    names = [
        "pooler.bias",
        "encoder_stack.block.1.ffn.o.bias",
        "encoder_stack.block.0.ln1.bias",
        "word_emb.weight",
    ]
    moves = [np.abs(after[name] - before[name]).max() for name in names]  # Adam's first step is the rate
    np.testing.assert_allclose(moves, [1e-2, 5e-3, 2.5e-3, 1.25e-3], rtol=1e-3)


def test_a_multi_task_model_is_tuned_further_on_one_task(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    tasks = write_tasks(
        tmp_path, a=made_up(tmp_path, "a", "tagging"), b=made_up(tmp_path, "b", "classification")
    )
    finetune(options(tasks, tmp_path / "both"))
    further = {"from_pretrained": tmp_path / "both", "train_datasets": "b", "lr": 0}
    finetune(options(tasks, tmp_path / "kept", **further))
    finetune(options(tasks, tmp_path / "new", keep_heads=False, **further))
    np.testing.assert_equal(head_weights(tmp_path / "kept"), {"b": head_weights(tmp_path / "both")["b"]})
    assert not np.array_equal(head_weights(tmp_path / "new")["b"], head_weights(tmp_path / "both")["b"])
    assert "The heads of a are left out" in caplog.text
    with pytest.raises(InputError, match="would write over"):
        finetune(options(tasks, tmp_path / "both", **further))


def test_teachers_files_are_averaged_and_joined_by_id(tmp_path, monkeypatch):
    entry = made_up(tmp_path, "a", "classification", train=12)
    finetune(options(write_tasks(tmp_path, a=entry), tmp_path / "teacher"))
    ours = predict(PredictOptions(model=tmp_path / "teacher", file=tmp_path / entry["train"]))
    write_rows(tmp_path / "ours.jsonl", ours[::-1])
    (tmp_path / "mtdnn.json").write_text(
        json.dumps({"uids": list(map(str, range(12))), "scores": [1, 0, 0] * 12})
    )
    tasks = write_tasks(tmp_path, a=entry | {"soft_labels": ["ours.jsonl", "mtdnn.json"]})

    seen, forward = [], TaskObjective.forward
    monkeypatch.setattr(
        TaskObjective, "forward", lambda self, batch: seen.append(batch) or forward(self, batch)
    )
    finetune(options(tasks, tmp_path / "student", bsz=1))
    rows = json_lines(tmp_path / entry["train"])
    expected = {
        tuple(TOKENIZER.encode(row["text"])[0]): each["scores"] for row, each in zip(rows, ours, strict=True)
    }
    for batch in seen:
        teacher = list(expected[tuple(batch.token_ids)].values())
        np.testing.assert_allclose(batch.soft_targets, np.add(teacher, [1, 0, 0]) / 2, rtol=1e-5)
    losses = (np.array(column(tmp_path / "student", name)) for name in ("loss", "task_loss", "kd_loss"))
    np.testing.assert_allclose(next(losses), sum(losses))
    assert len(seen) == 12

    write_rows(tmp_path / "ours.jsonl", ours[:-1])
    with pytest.raises(InputError, match=r"ours\.jsonl has no score for the id 11 of .*line 12"):
        finetune(options(tasks, tmp_path / "other"))


def test_an_mtdnn_folder_trains_as_it_is(tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "data").mkdir()
    ids = TOKENIZER.encode("w1 red")[0].tolist()
    rows = [
        {"uid": str(n), "label": n % 2, "token_id": ids, "type_id": [0] * 4, "softlabel": [0.3, 0.7]}
        for n in range(9)
    ]
    write_rows(tmp_path / "data" / "nli_train.json", rows)
    for name in ("nli_hard_dev.tsv", "nli_hard_test.tsv"):
        (tmp_path / "data" / name).write_text("7\tno\tw1\n2\tyes\tw2\n")
    documents = [{"text": "\n\n".join(f"{sentence(random)} ." for _ in range(6))} for _ in range(6)]
    write_rows(tmp_path / "data" / "lm_train.json", documents)
    nli = {"task_type": "Classification", "data_format": "PremiseOnly", "n_class": 2, "labels": ["no", "yes"]}
    nli |= {
        "metric_meta": ["ACC", "CMAT"],
        "kd_loss": "MseCriterion",
        "split_names": ["train", "hard_dev", "hard_test"],
    }
    tasks = write_tasks(tmp_path, nli=nli, lm={"task_type": "MaskLM", "data_format": "MLM", "n_class": 30522})
    run = tmp_path / "run"
    result = finetune(options(tasks, run, data_dir=tmp_path / "data", train_datasets=["nli,lm"], mkd_opt=1))
    assert list(result.metrics) == ["eval_nli_hard_acc", "eval_score"]
    assert column(run, "kd_loss") and column(run, "pair_loss")
    assert [row["id"] for row in json_lines(run / "predictions" / "nli_hard_test.jsonl")] == ["7", "2"]
    assert list(json.loads((run / "predictions" / "scores.json").read_text())) == ["nli_hard_dev"]


def test_fp16_follows_fp32(tmp_path, monkeypatch):
    entries = {name: made_up(tmp_path, name, name, train=16) for name in ("ranking", "span", "regression")}
    tasks = write_tasks(tmp_path, **entries)
    finetune(options(tasks, tmp_path / "fp32", lr=1e-4))
    emulate_fp16(monkeypatch)
    finetune(options(tasks, tmp_path / "fp16", lr=1e-4, use_amp=True))
    exact, rounded = (
        {r["step"]: r["loss"] for r in json_lines(tmp_path / name / "metrics.jsonl") if "loss" in r}
        for name in ("fp32", "fp16")
    )
    assert len(rounded) > len(exact) / 2 and rounded != exact
    assert rounded == pytest.approx({step: exact[step] for step in rounded}, abs=0.02)


@pytest.mark.parametrize(
    "shape", [{"has_pooler": False, "type_vocab_size": 1}, {"share_layers": True, "embedding_size": 16}]
)
def test_other_encoders_take_heads(tmp_path, shape):
    save_model(tmp_path / "start", **shape)
    tasks = write_tasks(tmp_path, a=made_up(tmp_path, "a", "ranking"))
    finetune(options(tasks, tmp_path / "run", layer_decay=0.8))
    found = predict(PredictOptions(model=tmp_path / "run", file=tmp_path / "a-dev.jsonl"))
    assert found == json_lines(tmp_path / "run" / "predictions" / "a_dev.jsonl")


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"max_seqlen": 65}, "has only 64 positions"),
        ({"num_hidden_layers": 3}, "the model has 2"),
        ({"mkd_opt": 1}, "no row has a softlabel"),
        ({"best_metric": "eval_a_f1"}, "It has: eval_a_acc, eval_score"),
        ({"ratio": 1, "temperature": 2}, "give only one"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(colours, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        finetune(options(colours, tmp_path / "run", **changes))
    assert not (tmp_path / "run").exists()


def test_a_dev_label_that_training_never_saw_is_named(colours, tmp_path):
    write_rows(tmp_path / "a-dev.jsonl", [{"text": "w1", "label": "red"}, {"text": "w2", "label": "mauve"}])
    with pytest.raises(InputError, match=r"a-dev\.jsonl, line 2: the label 'mauve' is not one"):
        finetune(options(colours, tmp_path / "run"))


def test_a_dict_of_tasks_with_rows_trains_as_their_files_do(colours, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    finetune(options(colours, tmp_path / "files"))
    train, dev = (json_lines(tmp_path / f"a-{split}.jsonl") for split in ("train", "dev"))
    assert f"line 1: [CLS] {train[0]['text']} [SEP]  ->  {train[0]['label']}" in caplog.text
    assert "read as JSON lines: text from 'text'; label from 'label'" in caplog.text
    task = {"task_type": "classification", "train": iter(train), "dev": dev, "test": ["w1 red", "w2"]}
    given = settings(colours, tmp_path / "rows", fused_ops=False) | {"tasks": {"a": task}}
    finetune(FinetuneOptions(**given))
    assert column(tmp_path / "rows", "loss") == column(tmp_path / "files", "loss")
    assert len(json_lines(tmp_path / "rows" / "predictions" / "a_test.jsonl")) == 2
    assert train[0]["text"] not in (tmp_path / "rows" / "run.json").read_text()


def test_masked_words_take_texts_from_python(colours, tmp_path):
    random = np.random.default_rng(0)
    tasks = {
        "a": {"task_type": "classification", "train": tmp_path / "a-train.jsonl"},
        "lm": {"task_type": "mlm", "train": (f"{sentence(random)} ." for _ in range(30))},
    }
    finetune(FinetuneOptions(**settings(colours, tmp_path / "run", fused_ops=False) | {"tasks": tasks}))
    assert column(tmp_path / "run", "mlm_loss")


def test_a_long_answer_can_be_given(tmp_path):
    file = str(ROOT / "tests" / "tasks" / "cases" / "long-answer.jsonl")
    tasks = write_tasks(tmp_path, qa={"task_type": "span", "train": file, "dev": file})
    still = {"dropout": 0.0, "dropout_p": 0.0, "eval_steps": 0, "save_steps": 0}
    result = finetune(options(tasks, tmp_path / "run", epochs=30, max_seqlen=64, **still))
    assert result.metrics["eval_qa_em"] == 100
    assert evaluate(EvaluateOptions(model=tmp_path / "run", file=file))["eval_qa_em"] == 100

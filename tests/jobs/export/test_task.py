"""What needs no peer. tests/interop loads a task's export in transformers and PaddleNLP."""

import json

import numpy as np
import paddle
import paddle.inference
import pytest
from scipy.special import softmax

from ernie_pt import ExportOptions, InputError, PredictOptions, export, finetune, predict
from tests.support import STORED
from tests.support.finetuning import TOKENIZER, made_up, options, save_model, write_tasks

TUNED = STORED / "tuned-v1"


def exported(folder, target, model=TUNED, **changes):
    return " ".join(export(ExportOptions(model=model, format=target, out=folder, **changes)))


@pytest.mark.parametrize("task", ["colour", "names"])
def test_the_inference_program_gives_predicts_answers(tmp_path, task):
    texts = ["w1 ann bob red w2", "blue w3"]
    (tmp_path / "in.txt").write_text("\n".join(texts))
    expected = predict(PredictOptions(model=TUNED, file=tmp_path / "in.txt", task=task))
    exported(tmp_path / "out", "inference", task=task)
    labels = json.loads((tmp_path / "out" / "labels.json").read_text())["labels"]
    config = paddle.inference.Config(
        *(str(tmp_path / "out" / name) for name in ("model.json", "model.pdiparams"))
    )
    rows = [TOKENIZER.encode(text)[0] for text in texts]
    ids = paddle.to_tensor(np.stack([np.pad(row, (0, 7 - len(row))) for row in rows]))
    logits = paddle.inference.create_predictor(config).run([ids, ids * 0])[0].numpy()
    for found, row, wanted in zip(logits, rows, expected, strict=True):
        if task == "colour":
            assert dict(zip(labels, softmax(found), strict=True)) == pytest.approx(wanted["scores"], abs=1e-5)
        else:
            assert [labels[best] for best in found.argmax(axis=1)[1 : len(row) - 1]] == wanted["tags"]


def test_several_heads_need_a_choice(tmp_path):
    assert "The heads of colour, names are left out; --task exports one" in exported(tmp_path / "a", "hf")
    assert "id2label" not in (tmp_path / "a" / "config.json").read_text()
    with pytest.raises(InputError, match="has no task 'other'"):
        exported(tmp_path / "b", "hf", task="other")
    with pytest.raises(InputError, match="--task needs --format hf"):
        exported(tmp_path / "b", "ernie", task="colour")


@pytest.mark.parametrize("has_pooler", [True, False])
def test_an_only_head_is_exported_unasked_if_the_peer_has_its_like(tmp_path, has_pooler):
    save_model(tmp_path / "start", has_pooler=has_pooler)
    finetune(options(write_tasks(tmp_path, a=made_up(tmp_path, "a", "classification")), tmp_path / "run"))
    if not has_pooler:
        with pytest.raises(InputError, match="no such head without a pooler"):
            exported(tmp_path / "out", "hf", tmp_path / "run")
        return
    exported(tmp_path / "out", "hf", tmp_path / "run")
    config = json.loads((tmp_path / "out" / "config.json").read_text())
    assert config["architectures"] == ["BertForSequenceClassification"]
    assert config["id2label"] == {"0": "blue", "1": "green", "2": "red"}

"""Fine-tuned tasks give the same predictions in the real transformers and PaddleNLP."""

import json

import numpy as np
import pytest

from ernie_pt import ErnieModel, ExportOptions, PredictOptions, export, finetune, predict
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.tasks.heads import read_heads
from tests.interop.support import SMALL_BERT, run_in
from tests.support import ROOT
from tests.support.finetuning import (
    MAKERS,
    TOKENIZER,
    json_lines,
    made_up,
    options,
    save_model,
    write_rows,
    write_tasks,
)

pytestmark = pytest.mark.interop

SHAPES = {"bert": {}, "albert": {"embedding_size": 16, "share_layers": True}, "pre-norm": {"pre_norm": True}}


def ask(peer, jobs, scratch):
    script, environment = ROOT / "tests" / "interop" / "peer_tasks.py", {"hf": "torch"}.get(peer, peer)
    output = run_in(environment, script, peer, scratch=scratch, given=json.dumps(jobs, default=str))
    return json.loads(output.splitlines()[-1])


def exported(model, task, peer):
    out = model.with_name(f"{model.name}-{task}-{peer}")
    export(ExportOptions(model=model, format=peer, task=task, out=out))
    return out


def in_bmes(row):
    """Give the name a middle word, and add a second colour straight after the first."""
    changes = {"B-PER": ("de", "B-PER", "M-PER"), "B-COL": ("pink", "S-COL", "S-COL")}
    words, tags = [], []
    for word, tag in zip(row["tokens"], row["tags"], strict=True):
        words += [word, *changes.get(tag, ())[:1]]
        tags += changes[tag][1:] if tag in changes else [tag.replace("I-", "E-")]
    return {"tokens": words, "tags": tags}


def test_pipelines_agree_with_predict(tmp_path):
    kinds = ("classification", "regression", "tagging")
    entries = {kind: made_up(tmp_path, kind, kind, train=200, dev=20) for kind in kinds}
    write_rows(tmp_path / "bmes.jsonl", map(in_bmes, json_lines(tmp_path / "tagging-train.jsonl")))
    tasks = write_tasks(tmp_path, **entries, bmes={"task_type": "tagging", "train": "bmes.jsonl"})
    run = tmp_path / "run"
    finetune(
        options(
            tasks, run, from_pretrained=SMALL_BERT, lr=1e-3, bsz=16, epochs=3, max_seqlen=32, fused_ops=True
        )
    )
    texts = [" ".join(row["tokens"]).title() + "." for row in json_lines(tmp_path / "tagging-dev.jsonl")]
    inputs = {"classification": [*texts, "w1 " * 40 + "blue"], "regression": texts, "tagging": texts}
    inputs["bmes"] = [" ".join(in_bmes(row)["tokens"]) for row in json_lines(tmp_path / "tagging-dev.jsonl")]
    ours, jobs = [], []
    for kind in inputs:
        (tmp_path / "in.txt").write_text("\n".join(inputs[kind]))
        ours.append(predict(PredictOptions(model=run, file=tmp_path / "in.txt", task=kind)))
        pipeline = "token-classification" if kind in ("tagging", "bmes") else "text-classification"
        jobs.append([exported(run, kind, "hf"), pipeline, [[text] for text in inputs[kind]]])
    classes, amounts, *tagged = ask("hf", jobs, tmp_path)

    assert [found[0]["label"] for found in classes] == [each["label"] for each in ours[0]]
    assert len({each["label"] for each in ours[0]}) == 3
    for found, expected in zip(classes, ours[0], strict=True):
        assert {each["label"]: each["score"] for each in found} == pytest.approx(expected["scores"], abs=1e-5)
    assert [found[0]["score"] for found in amounts] == pytest.approx(
        [each["score"] for each in ours[1]], abs=1e-5
    )
    for found, expected in zip(tagged, ours[2:], strict=True):
        spans = [[(each["type"], each["start"], each["end"]) for each in row["entities"]] for row in expected]
        assert [[(e["entity_group"], e["start"], e["end"]) for e in row] for row in found] == spans
        assert all(spans)
    assert {"B-PER", "M-PER", "E-PER", "S-COL"} <= {tag for row in ours[3] for tag in row["tags"]}


def test_a_multilabel_export_gives_the_same_scores_and_comes_back_with_its_thresholds(tmp_path):
    tasks = write_tasks(tmp_path, t=made_up(tmp_path, "t", "multilabel", train=100, dev=40))
    finetune(options(tasks, tmp_path / "run", epochs=2))
    dev, out = tmp_path / "t-dev.jsonl", exported(tmp_path / "run", "t", "hf")
    ours = predict(PredictOptions(model=tmp_path / "run", file=dev))
    (theirs,) = ask(
        "hf", [[out, "text-classification", [[row["text"]] for row in json_lines(dev)]]], tmp_path
    )
    for found, expected in zip(theirs, ours, strict=True):
        assert {each["label"]: each["score"] for each in found} == pytest.approx(expected["scores"], abs=1e-5)
    assert predict(PredictOptions(model=out, file=dev)) == ours
    assert any(each["labels"] != [k for k, v in each["scores"].items() if v > 0.5] for each in ours)


@pytest.mark.parametrize("peer, shapes", [("hf", SHAPES), ("paddlenlp", ["bert", "albert"])])
def test_every_head_on_every_family_gives_the_same_logits(tmp_path, peer, shapes):
    tasks = write_tasks(tmp_path, **{kind: made_up(tmp_path, kind, kind, dev=1) for kind in MAKERS})
    texts = ["who w3", "w1 Anns red"]
    ids, types = TOKENIZER.encode(*texts)
    ours, jobs, rows = [], [], Sequences([len(ids)])
    for shape in shapes:
        run, start = tmp_path / shape, save_model(tmp_path / f"{shape}-start", **SHAPES[shape])
        finetune(options(tasks, run, from_pretrained=start, init_ratio=20))
        model = MultiTaskModel(ErnieModel.from_pretrained(run), read_heads(run, 32))
        model.eval()
        for kind in MAKERS:
            reads = np.arange(len(ids) if kind in ("tagging", "span") else 1)
            logits = model(kind, model.embed(ids, types, rows), rows, reads).numpy()
            ours.append(logits.T if kind == "span" else logits)
            jobs.append([exported(run, kind, peer), None, [texts]])
    for job, found, expected in zip(jobs, ask(peer, jobs, tmp_path), ours, strict=True):
        if job[0].name == "albert-span-paddlenlp":  # its class returns the start logits twice
            expected = expected[[0, 0]]
        np.testing.assert_allclose(np.ravel(found), expected.ravel(), atol=2e-5, err_msg=job[0].name)

"""Embedding tasks from training to use, in one process and on real ranks."""

import json

import numpy as np
import pytest
from scipy.stats import spearmanr

from ernie_pt import (
    CompareOptions,
    EvaluateOptions,
    ExportOptions,
    InspectOptions,
    PredictOptions,
    compare,
    evaluate,
    export,
    finetune,
    inspect,
    predict,
)
from ernie_pt.errors import InputError
from ernie_pt.jobs.finetune.job import plan_run
from ernie_pt.train.guards.stop import StopRequest
from propeller_data.protocol import Share
from tests.support import STORED, finetuning, launch
from tests.support.embedding import NO_DROPOUT, TOPICS, made_up, passage, query_row, vectors
from tests.support.finetuning import SCRIPT, TOKENIZER, flags, json_lines, options, write_rows, write_tasks
from tests.support.pretraining import assert_same_run, column, write_shard

TEXTS = ["w1 ann", "red w11 blue", "who " * 40]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedding")
    tasks = write_tasks(folder, search=made_up(folder, train=160, widths=[8]))
    finetune(options(tasks, folder / "run", epochs=3, bsz=10, lr=0.01, **NO_DROPOUT))
    return folder / "run"


def every_kind(folder):
    """Write tasks of queries, of scored pairs and of shards, beside a classifier."""
    (folder / "shards").mkdir()
    write_shard(folder / "shards" / "a.gz", documents=6, highest_id=30)
    return write_tasks(
        folder,
        search=made_up(folder, train=15, widths=[8, 16], mine_negatives=1),
        similar=made_up(folder, "similar", scored=True, train=14),
        spans={"task_type": "embedding", "train": "shards"},
        colour=finetuning.made_up(folder, "colour", "classification", train=8),
    )


def test_the_stored_format_2_keeps_its_pooling_and_widths():
    model = STORED / "tuned-v2-embedding"
    expected = [0.167715, -0.257356, -0.089589, 0.164235]
    assert vectors(model, ["w1 ann"])[0, :4] == pytest.approx(expected, abs=2e-5)
    rows = [{"query": "w1 ann", "positive": "w9 red"}, {"query": "w2", "positive": "w10"}]
    assert "eval_search_ndcg@10_width8" in evaluate(EvaluateOptions(model=model, file=rows))


def test_it_learns_to_search_and_evaluate_agrees_with_the_run(tuned):
    dev = tuned.parent / "search-dev.jsonl"
    queries, passages = ([row[key] for row in json_lines(dev)] for key in ("query", "positive"))

    def recall(model):
        cosines = vectors(model, queries, normalize=True) @ vectors(model, passages, normalize=True).T
        return 100 * np.mean(cosines.argmax(axis=1) == np.arange(TOPICS))

    assert recall(tuned.parent / "start") <= 30 and recall(tuned) >= 90
    scores = evaluate(EvaluateOptions(model=tuned, file=dev))
    assert scores.pop("examples") == TOPICS and scores["eval_search_recall@1"] == recall(tuned)
    assert scores == {name: column(tuned, name)[-1] for name in scores}
    assert scores["eval_search_ndcg@10_width8"] > 80
    found = json_lines(tuned / "predictions" / "search_dev.jsonl")
    assert 100 * np.mean([each["best"] == own for each, own in zip(found, passages, strict=True)]) == recall(
        tuned
    )


def test_pairs_get_the_cosine_of_the_vectors_that_encode_gives(tuned, tmp_path):
    file = tmp_path / made_up(tmp_path, scored=True)["dev"]
    rows = json_lines(file)
    first, second = (vectors(tuned, [row[key] for row in rows]) for key in ("sentence1", "sentence2"))
    cosines = [each["score"] for each in predict(PredictOptions(model=tuned, file=file))]
    np.testing.assert_allclose(cosines, (first * second).sum(axis=1), atol=1e-5)
    expected = 100 * spearmanr(cosines, [row["score"] for row in rows]).statistic
    assert evaluate(EvaluateOptions(model=tuned, file=file))["eval_search_spearman"] == pytest.approx(
        expected
    )


def test_encode_cuts_to_a_nested_width_and_then_scales(tuned, tmp_path, caplog):
    whole = vectors(tuned, TEXTS)[:, :8]
    cut = vectors(tuned, TEXTS, width=8, out=tmp_path / "cut.npy")
    np.testing.assert_allclose(cut, whole / np.linalg.norm(whole, axis=1, keepdims=True), atol=1e-6)
    assert "was trained at" not in caplog.text
    assert (
        vectors(tuned, TEXTS, width=5).shape == (3, 5) and "the widths [8, 32], and not at 5" in caplog.text
    )
    with pytest.raises(InputError, match="have 32 numbers"):
        vectors(tuned, TEXTS, width=33)


def test_evaluate_searches_the_given_passages(tuned, tmp_path):
    texts = [row["positive"] for row in json_lines(tuned.parent / "search-dev.jsonl")] + ["w1 ann"]
    passages = write_rows(tmp_path / "p.jsonl", [{"id": f"p{n}", "text": t} for n, t in enumerate(texts)])
    order = np.argsort(-vectors(tuned, texts) @ vectors(tuned, ["ann w1"])[0])
    queries = [{"text": "ann w1", "positive": f"p{order[2]}"}]
    scores = evaluate(EvaluateOptions(model=tuned, file=queries, passages=passages))
    assert scores["eval_search_mrr@10"] == pytest.approx(100 / 3)
    with pytest.raises(InputError, match=r"look like ids.*--passages"):
        evaluate(EvaluateOptions(model=tuned, file=queries))
    pairs = tmp_path / made_up(tmp_path, scored=True)["dev"]
    with pytest.raises(InputError, match="--passages is for the queries"):
        evaluate(EvaluateOptions(model=tuned, file=pairs, passages=passages))


def test_compare_trains_again_when_the_shards_passages_or_scale_change(tuned, tmp_path):
    dev, results = json_lines(tuned.parent / "search-dev.jsonl"), []
    (tmp_path / "shards").mkdir()
    for seed, more, scale in ((0, [], 20), (0, [], 20), (1, [], 20), (1, ["who"], 20), (1, ["who"], 5)):
        write_shard(tmp_path / "shards" / "a.gz", documents=4, highest_id=30, seed=seed)
        entry = {"task_type": "embedding", "train": tmp_path / "shards", "dev": dev, "scale": scale}
        tasks = {"a": entry | {"passages": [{"text": text} for text in [r["positive"] for r in dev] + more]}}
        compare(
            CompareOptions(
                models=[str(tuned)], tasks=tasks, out=tmp_path / "out", seeds=[0], epochs=1, fused_ops=False
            )
        )
        results.append(len(list((tmp_path / "out").rglob("*.json"))))
    assert np.diff(results).tolist() == [0, 1, 1, 1]


def test_predict_points_single_texts_to_encode(tuned, tmp_path):
    (tmp_path / "texts.txt").write_text("w1 ann\nred w11\n")
    with pytest.raises(InputError, match="use ernie-pt encode"):
        predict(PredictOptions(model=tuned, file=tmp_path / "texts.txt"))


def test_scored_pairs_train(tmp_path):
    tasks = write_tasks(tmp_path, similar=made_up(tmp_path, scored=True, train=200))
    result = finetune(options(tasks, tmp_path / "run", epochs=4, bsz=20, lr=0.01, **NO_DROPOUT))
    assert result.metrics["eval_similar_spearman"] > 60


def test_the_pooling_goes_to_encode_to_exports_and_to_the_next_run(tmp_path):
    finetune(options(write_tasks(tmp_path, a=made_up(tmp_path, pooling="cls")), run := tmp_path / "run"))
    expected = vectors(run, TEXTS, pooling="first", normalize=True, max_seqlen=16)
    np.testing.assert_array_equal(vectors(run, TEXTS), expected)
    notes = export(ExportOptions(model=run, format="sentence-transformers", out=tmp_path / "out"))
    assert not any("left out" in note for note in notes)
    np.testing.assert_allclose(vectors(tmp_path / "out", TEXTS), expected, atol=1e-5)
    export(ExportOptions(model=run, format="hf", out=tmp_path / "hf"))
    assert not any(
        "Classification" in each
        for each in json.loads((tmp_path / "hf/config.json").read_text())["architectures"]
    )
    with pytest.raises(InputError, match="which has no head"):
        export(ExportOptions(model=run, format="hf", task="a", out=tmp_path / "no"))
    tasks = write_tasks(tmp_path, b=made_up(tmp_path))
    for start in (run, tmp_path / "out"):
        finetune(options(tasks, again := tmp_path / f"from-{start.name}", from_pretrained=start, lr=0.0))
        np.testing.assert_allclose(vectors(again, TEXTS), expected, atol=1e-5)
    brief = {"lr": [1e-9], "seeds": [0], "epochs": 0.1, "max_seqlen": 16, "fused_ops": False}
    compare(CompareOptions(models=[str(run)], tasks=tasks, out=tmp_path / "all", keep_models=True, **brief))
    (kept,) = (tmp_path / "all").rglob("tasks.json")
    np.testing.assert_allclose(vectors(kept.parent, TEXTS), expected, atol=1e-5)


def test_each_dev_set_has_the_metrics_that_suit_it(tmp_path):
    pairs, queries = (made_up(tmp_path, name, scored=name == "pairs") for name in ("pairs", "queries"))
    both = {"dev": {"pairs": pairs["dev"], "queries": queries["dev"]}, "metrics": ["mrr", "pearson"]}
    split = queries | {"dev": None, "dev_ratio": 0.3, "metrics": "recall@3"}
    tasks = write_tasks(tmp_path, a=queries | both, b=split)
    found = finetune(options(tasks, tmp_path / "run", max_steps=1)).metrics
    assert list(found) == ["eval_a_pairs_pearson", "eval_a_queries_mrr", "eval_b_recall@3", "eval_score"]


@pytest.mark.parametrize(("ids", "margin"), [(False, None), (True, None), (True, 0.01)])
def test_mined_negatives_are_the_nearest_that_are_no_positive(tmp_path, ids, margin):
    random = np.random.default_rng(0)
    texts = [passage(random, topic) for topic in range(TOPICS)]
    rows = [{"query": query_row(random, n)["query"], "positive": texts[n]} for n in range(6)]
    rows.append({"query": rows[0]["query"], "positive": texts[1]})
    write_rows(tmp_path / "passages.jsonl", [{"id": f"p{n}", "text": text} for n, text in enumerate(texts)])
    write_rows(
        tmp_path / "a.jsonl", [r | {"positive": f"p{texts.index(r['positive'])}"} if ids else r for r in rows]
    )
    entry = {"task_type": "embedding", "train": "a.jsonl", "mine_negatives": 2, "mine_margin": margin}
    tasks = write_tasks(tmp_path, a=entry | ({"passages": "passages.jsonl"} if ids else {}))
    pool, stream = texts if ids else texts[:6], plan_run(options(tasks, tmp_path / "run")).stages[0].stream
    batches = next(stream.open(Share(8, 1))).batches
    assert len(batches) == len(rows)
    everything = [*pool, *(row["query"] for row in rows)]
    of = dict(zip(everything, vectors(tmp_path / "start", everything, normalize=True), strict=True))
    for batch in batches:
        query, _, *mined = (
            " ".join(TOKENIZER.readable_tokens(row[1:-1]))
            for row in np.split(batch.token_ids, batch.reads[1:])
        )
        cosine = {text: of[query] @ of[text] for text in pool}
        positives = [cosine.pop(row["positive"]) for row in rows if row["query"] == query]
        allowed = [text for text in cosine if margin is None or cosine[text] <= min(positives) - margin]
        assert mined == sorted(allowed, key=cosine.get, reverse=True)[:2]


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.soak)])
def test_accumulation_and_ranks_give_the_losses_of_one_large_batch(tmp_path, ranks):
    tasks, same = every_kind(tmp_path), {"global_bsz": 7, "dropout_p": 0.0, **NO_DROPOUT}
    finetune(options(tasks, tmp_path / "one", bsz=7, **same))
    if ranks == 1:
        finetune(options(tasks, tmp_path / "split", bsz=2, **same))
    else:  # of 7 rows, the ranks have two micro-batches and one; of an epoch's last row, one and none
        launch(2, SCRIPT, *flags(tasks, tmp_path / "split", bsz=3, no_fused_ops=True, **same), cwd=tmp_path)
    losses = [f"train_{task}_loss" for task in ("search", "similar", "spans", "colour")]
    for name in ("loss", *losses, "tokens", "grad_norm", "eval_search_ndcg@10"):
        expected = column(tmp_path / "one", name)
        assert expected
        tolerance = {"rtol": 1e-4 * (name == "grad_norm"), "atol": 1e-4}
        np.testing.assert_allclose(column(tmp_path / "split", name), expected, **tolerance, err_msg=name)


def test_a_resume_is_exact_and_refuses_other_settings(tmp_path, monkeypatch):
    tasks, same = every_kind(tmp_path), {"bsz": 4, "global_bsz": 7, "epochs": 2}
    finetune(options(tasks, tmp_path / "whole", **same))
    with monkeypatch.context() as patch:
        asked = iter(range(100))
        patch.setattr(StopRequest, "is_due", lambda self: next(asked) >= 6)
        assert not finetune(options(tasks, tmp_path / "parts", **same)).finished
    original = tasks.read_text()
    tasks.write_text(original.replace("mine_negatives: 1", "mine_negatives: 2"))
    with pytest.raises(InputError, match="search's mine_negatives: was 1, now 2"):
        finetune(options(tasks, tmp_path / "parts", **same))
    tasks.write_text(original)
    finetune(options(tasks, tmp_path / "parts", **same))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def test_rows_and_passages_may_come_from_python(tuned, tmp_path):
    dev = json_lines(tuned.parent / "search-dev.jsonl")
    passages = [{"id": number, "text": row["positive"]} for number, row in enumerate(dev)]
    queries = [{"text": row["query"], "positive": number} for number, row in enumerate(dev)]
    entry = {"task_type": "embedding", "train": dev, "dev": queries, "passages": passages}
    given = options(tuned.parent / "tasks.yaml", tmp_path / "run", from_pretrained=tuned, lr=0.0)
    given.tasks = {"own": entry}
    assert finetune(given).metrics["eval_own_ndcg@10"] == column(tuned, "eval_search_ndcg@10")[-1]


def test_inspect_and_compare(tuned, tmp_path):
    tasks, start = tuned.parent / "tasks.yaml", tuned.parent / "start"
    train, _ = inspect(InspectOptions(data=tasks, vocab=str(start)))["tasks"]["search"]["files"]
    negatives = sum(len(row["negatives"]) for row in json_lines(tuned.parent / "search-train.jsonl"))
    assert train["labels"] == {"positives": 160, "hard negatives": negatives}
    assert len(inspect(InspectOptions(data=tuned, step=2))["examples"]) == 10
    brief = {"lr": [1e-6], "seeds": [0], "epochs": 0.2, "fused_ops": False}
    result = compare(CompareOptions(models=[str(start), str(tuned)], tasks=tasks, out=tmp_path, **brief))
    before, after = (model.overall.mean for model in result.models)
    assert result.tasks["search"].metric == "ndcg@10"
    assert before < 70 and after == pytest.approx(column(tuned, "eval_search_ndcg@10")[-1])


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({"widths": [8, 64]}, {}, "the width 64, but the model's is 32"),
        ({}, {"freeze_encoder": True}, "nothing to train"),
        ({}, {"bsz": 1}, "--global_bsz 2 or more"),
        ({"pooling": "cls"}, {}, "differ in their pooling"),
    ],
)
def test_refusals(tmp_path, settings, changes, message):
    tasks = write_tasks(tmp_path, a=made_up(tmp_path, **settings), b=made_up(tmp_path, pooling="mean"))
    with pytest.raises(InputError, match=message):
        finetune(options(tasks, tmp_path / "run", **changes))
    assert not (tmp_path / "run").exists()

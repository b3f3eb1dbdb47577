"""The losses of embedding tasks against plain Python, and their cached gradients against a whole graph."""

import math
from contextlib import closing

import numpy as np
import paddle
import pytest

from ernie_pt.jobs.finetune.job import plan_run
from ernie_pt.kernels.backend import choose_backend
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.objectives.supervised import contrastive
from ernie_pt.objectives.supervised.contrastive import Groups, loss_parts
from ernie_pt.runs.state import RunState
from ernie_pt.tasks.task import Contrast, Task, TaskEntry
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.update import Updater
from tests.support.embedding import made_up
from tests.support.finetuning import options, write_tasks


def loss(vectors, sizes, targets, scale=20.0, **task):
    entry = TaskEntry(task=Task(name="t", task_type="embedding", **task), contrast=Contrast(scale=scale))
    parts = loss_parts(entry, paddle.to_tensor(vectors), Groups(np.array(sizes), np.array(targets)))
    return sum(part.item() for part in parts)


def cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.mark.parametrize("scores_at_once", [1, 25, 1000])
def test_a_repeated_text_is_never_its_own_negative(monkeypatch, scores_at_once):
    monkeypatch.setattr(contrastive, "_SCORES_AT_ONCE", scores_at_once)
    rows = ["qA", "rAB", "qBC", "sqr", "tt"]  # a query, its positive, and its hard negatives
    negatives = {0: "Crt", 1: "BBCqt", 2: "Crt", 3: "AABBCrt", 4: "AABBCqr"}
    random = np.random.default_rng(0)
    of = {text: random.normal(size=8).astype(np.float32) for text in "qrstABC"}

    def expected(width):
        total = 0.0
        for number, (query, positive, *_) in enumerate(rows):
            logits = [
                5 * cosine(of[query][:width], of[text][:width]) for text in positive + negatives[number]
            ]
            total += math.log(sum(map(math.exp, logits))) - logits[0]
        return total

    texts = "".join(rows)
    given = (np.stack([of[text] for text in texts]), list(map(len, rows)), list(map(ord, texts)), 5.0)
    assert loss(*given) == pytest.approx(expected(8), rel=1e-5)
    assert loss(*given, widths=(2, 4, 8)) == pytest.approx(np.mean([*map(expected, (2, 4, 8))]), rel=1e-5)


def test_scored_pairs_have_the_cosent_loss():
    vectors, scores = np.random.default_rng(0).normal(size=(8, 6)).astype(np.float32), [1.0, 3.5, 1.0, 0.0]
    pairs = [(cosine(*pair), score) for pair, score in zip(vectors.reshape(4, 2, 6), scores, strict=True)]
    wrong = sum(math.exp(20 * (a - b)) for a, low in pairs for b, high in pairs if low < high)
    assert loss(vectors, [2] * 4, scores, label="score") / 4 == pytest.approx(math.log(1 + wrong), rel=1e-5)
    assert loss(vectors, [2] * 4, [2.0] * 4, label="score") == 0


@pytest.mark.parametrize(
    ("fused_ops", "bsz", "passes"),
    [(False, 3, [False, False, True, True, True]), (True, 4, None), (False, 8, [True])],
)
def test_both_passes_drop_the_same_and_only_later_micro_batches_have_two(tmp_path, fused_ops, bsz, passes):
    tasks = write_tasks(tmp_path, search=made_up(tmp_path, train=24, widths=[8]))
    run = plan_run(options(tasks, tmp_path / "run", dropout=0.3, bsz=bsz, global_bsz=8))
    (stage,), network = run.stages, run.network
    with closing(stage.stream.open(run.share)) as steps:
        batches = next(steps).batches
    backend = choose_backend("fp32", fused_ops, [network])
    updater, seen = Updater(stage, Ranks(), backend.precision, 0, True), []
    network.register_forward_post_hook(lambda layer, inputs, output: seen.append(not output.stop_gradient))
    stage.objective.train()

    def gradients():
        found = {path: each.grad.numpy() for path, each in stage.parameters.items() if each.grad is not None}
        updater.optimizer.clear_gradients()
        return found

    with using(backend.operators):
        state = RunState(identity={}, batch_options={}, global_batch=8)
        counts = dict.fromkeys(("labels", "soft labels", "changed rows"), 8)
        reported, cached = updater.begin(batches, counts, 0, state).sums[0].item(), gradients()
        assert passes in (None, seen)
        vectors = []
        for index, batch in enumerate(batches):
            updater._seed_dropout(0, index)
            rows = Sequences(batch.lengths)
            vectors.append(
                network("search", network.embed(batch.token_ids, batch.type_ids, rows), rows, None)
            )
        groups = Groups(
            *(np.concatenate([getattr(b, key) for b in batches]) for key in ("read_counts", "targets"))
        )
        whole = sum(loss_parts(run.data[0].entry, paddle.concat(vectors), groups))
        (whole / 8).backward()
    assert reported == pytest.approx(whole.item(), rel=1e-5)
    expected = gradients()
    assert cached.keys() == expected.keys() and len(expected) > 30
    for path, gradient in expected.items():
        np.testing.assert_allclose(cached[path], gradient, atol=1e-4, err_msg=path)

import numpy as np
import pytest
from scipy import stats

from ernie_pt.jobs.compare.result import Comparison, RunScore, TaskSummary
from ernie_pt.jobs.compare.store import Outcome
from ernie_pt.jobs.compare.summary import collapse_of, summarise_model
from ernie_pt.jobs.compare.table import format_comparison

TASKS = {"t": TaskSummary("acc", 50.0, [1e-3], 3)}


def row(name, scores, first=None):
    runs = [RunScore(1e-3, seed, float(score), None, None) for seed, score in enumerate(scores)]
    return summarise_model(name, False, {"t": runs}, TASKS, first)


@pytest.mark.parametrize("seeds", [2, 3, 5, 100])
def test_the_noise_and_the_verdict_are_those_of_welchs_test(seeds):
    random, verdicts = np.random.default_rng(seeds), set()
    for _ in range(60):
        first = random.normal(70, 1, seeds)
        second = random.normal(70 + random.choice([-9, 0, 9]), random.choice([0.01, 1, 3]), seeds)
        found = row("b", second, row("a", first)).overall.difference
        test = stats.ttest_ind(second, first, equal_var=False)
        interval = (found.points - found.noise, found.points + found.noise)
        assert interval == pytest.approx(tuple(test.confidence_interval()), abs=1e-4)
        sign = "better" if test.statistic > 0 else "worse"
        assert found.verdict == (sign if test.pvalue < 0.05 else "within noise")
        verdicts.add(found.verdict)
    assert len(verdicts) == 3


def test_equal_scores_are_within_the_noise():
    assert row("b", [50, 50], row("a", [50, 50])).overall.difference.verdict == "within noise"


def test_one_seed_cannot_tell():
    first = row("a", [10])
    second = row("b", [90], first)
    assert (second.overall.spread, second.overall.difference.verdict) == (None, "cannot tell")
    text = format_comparison(Comparison([0], 64, TASKS, 50.0, [first, second]))
    assert "One seed cannot tell" in text and "+80.0" in text and "±" not in text and "better" not in text


def test_a_score_at_the_majoritys_is_a_collapse():
    found = [collapse_of(Outcome(score, False), 50.0) for score in (49.0, 50.0, 50.1)]
    assert found == ["no better than the majority"] * 2 + [None]

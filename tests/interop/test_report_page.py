"""The report of made-up logs in headless Chromium, used as a person would."""

import math

import pytest
from selenium.webdriver import ActionChains

from tests.support.browser import choose, find, showing, start_browser, table_of_runs, texts
from tests.support.reporting import CLOSING, MARKUP, held_out, line, write_run

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def browser():
    with start_browser() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    with showing(browser, tmp_path / "report.html") as opener:
        yield opener


def tick(browser, label):
    """Find the label of that name under the loss chart."""
    labels = find(browser, "[data-metric=loss] text[text-anchor=middle]")
    return next(each for each in labels if each.text == label)


def hover(browser, label):
    ActionChains(browser, duration=0).move_to_element_with_offset(tick(browser, label), 0, -60).perform()
    return texts(browser, "#tip td")


def test_runs_are_overlaid_and_answer_to_the_controls(browser, show, tmp_path):
    steps = range(10, 101, 10)
    slow = [line(step, loss=1.5, tokens_per_s=25.0) for step in steps]
    show(
        write_run(tmp_path / "quick", [*map(line, steps), held_out(100, 2.25)], lr=0.1, max_steps=500),
        write_run(tmp_path / "slow", slow, lr=0.2, max_steps=500),
    )
    titles = ["Held-out loss", "Loss", "Learning rate", "Gradient norm"]
    assert [each.get_attribute("aria-label") for each in find(browser, "#main figure > svg")] == titles
    cells = ["2.25 step 100; last 2.25", "1", "100 of 500", "10K", "3.33 min 50 tokens/s"]
    assert list(table_of_runs(browser)["quick"].values())[:-1] == cells
    assert texts(browser, "#differences tbody tr > *") == ["--lr", "0.1", "0.2"]
    assert hover(browser, "40") == ["quick", "step 40", "2.5", "slow", "step 40", "1.5"]
    choose(browser, "tokens")
    assert hover(browser, "8,000")[:3] == ["quick", "step 80, 8,000 tokens", "1.25"]
    choose(browser, "time")
    assert hover(browser, "2") == ["quick", "step 60, 120 s", "1.6667", "slow", "step 30, 120 s", "1.5"]
    assert hover(browser, "6") == ["slow", "step 90, 6 min", "1.5"]

    choose(browser, "step")
    drag = (
        ActionChains(browser, duration=0)
        .click_and_hold(tick(browser, "20"))
        .move_to_element(tick(browser, "40"))
    )
    drag.release().perform()
    assert hover(browser, "30")[2] == "3.3333" and "80" not in texts(browser, "[data-metric=loss] text")
    find(browser, "#unzoom")[0].click()
    find(browser, "#runs input")[0].click()
    assert hover(browser, "80") == ["slow", "step 80", "1.5"]


def test_stages_gaps_and_markup(browser, show, tmp_path):
    lines = [
        line(step, stage="first" if step <= 20 else "<b>last</b>", **{CLOSING: 1.0}) for step in range(1, 101)
    ]
    lines[59]["loss"] = math.nan
    show(
        write_run(tmp_path / MARKUP, lines, tail='{"step": 1', job=CLOSING, note=CLOSING),
        write_run(tmp_path / "not started", [], note="plain"),
    )
    assert texts(browser, "[data-metric=loss] .stage-name") == ["first", "<b>last</b>"]
    (rule,) = find(browser, "[data-metric=loss] .stage")
    assert rule.get_attribute("x1") == tick(browser, "20").get_attribute("x")
    assert hover(browser, "60") == [MARKUP, "<b>last</b>, step 60", "no finite value"]
    assert find(browser, "[data-metric=loss] .curve")[1].get_attribute("d").count("M") == 2
    assert texts(browser, "#differences tbody tr > *") == ["--note", CLOSING, "plain"]
    assert texts(browser, "#training figcaption")[-1].strip() == CLOSING and browser.title.startswith(MARKUP)
    assert find(browser, "img") == [] and len(find(browser, "script")) == 2


def test_odd_runs_draw_under_every_control(browser, show, tmp_path):
    """Chromium reports each coordinate that is not a number on the console."""
    show(
        write_run(
            tmp_path / "long", [line(step, grad_norm=1e30 if step == 9 else 0.0) for step in range(1, 4000)]
        ),
        write_run(tmp_path / "one line", [line(1, loss=-1.0, lr=0, tokens_per_s=0, other=math.inf)]),
        write_run(tmp_path / "evaluated only", [held_out(0, 3.0)]),
    )
    assert "range" in hover(browser, "1,000")[1]
    smoothing, log = (find(browser, f"[name={name}]")[0] for name in ("smoothing", "log"))
    for control in (log, smoothing, *find(browser, "#runs input")):
        control.click()
        for axis in ("time", "step"):
            choose(browser, axis)
    assert find(browser, ".curve") == []

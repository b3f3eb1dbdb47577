"""The reports of real runs in headless Chromium. What the page should say is worked out from their logs."""

import json
import shutil
from types import SimpleNamespace

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import ernie_pt
from tests.support import distilling, finetuning, fit_script, pretraining, small_runs
from tests.support.browser import (
    choose,
    find,
    on_a_phone,
    seen,
    showing,
    start_browser,
    table_of_runs,
    tap,
    texts,
    without_scripts,
)
from tests.support.pretraining import column, records

pytestmark = pytest.mark.interop

MASK_LOSS, SCORE = "Best held-out loss at [MASK] eval_mask_loss", "Best held-out score eval_score"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`single` is evaluated only at its end, as the demo's model is. `stopped` and `paused` are live."""
    folder = tmp_path_factory.mktemp("runs")
    inputs = distilling.write_inputs(folder) | {"data": small_runs.built_folder(folder / "shards")}
    usual = {"eval_data": inputs["eval_data"], "fused_ops": False}
    for name, own in {
        "single": {"log_steps": 2},
        "base": {"max_steps": 12, "eval_steps": 3},
        "paused": {"max_steps": None, "epochs": 4, "max_time": 0},
    }.items():
        ernie_pt.pretrain(pretraining.options(inputs["data"], folder / name, **usual | own))
    ernie_pt.distill(
        ernie_pt.DistillOptions(**pretraining.settings(save_dir=folder / "student", **inputs | usual))
    )

    # Every dev label is wrong, so a run that learns the task peaks early and then falls.
    task = finetuning.made_up(folder, "colour", "classification", train=48, dev=40)
    wrong = {"red": "green", "green": "blue", "blue": "red"}
    dev = [row | {"label": wrong[row["label"]]} for row in finetuning.json_lines(folder / task["dev"])]
    finetuning.write_rows(folder / task["dev"], dev)
    tasks = finetuning.write_tasks(folder, colour=task)
    for name, own in {
        "peak": {"lr": 1e-2, "eval_steps": 4},
        "flat": {"lr": 1e-9},
        "impatient": {"lr": 1e-9, "patience": 2, "log_steps": 10},
        "stopped": {"max_time": 0},
    }.items():
        ernie_pt.finetune(finetuning.options(tasks, folder / name, epochs=10, **own))
    fit_script.train(folder / "fit")
    return SimpleNamespace(**{log.parent.name: log.parent for log in folder.glob("*/metrics.jsonl")})


@pytest.fixture(scope="module")
def browser():
    with start_browser() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    with showing(browser, tmp_path / "report.html") as opener:
        yield opener


def copied(run, folder, until=None, token_factor=1):
    """Copy a run's record and log, as they were just after the step `until`."""
    folder.mkdir(parents=True)
    shutil.copy(run / "run.json", folder)
    lines = [each for each in records(run) if until is None or each["step"] <= until]
    lines = [each | {"tokens": each["tokens"] * token_factor} if "tokens" in each else each for each in lines]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))
    return folder


def scores(run, metric):
    return {each["step"]: each[metric] for each in records(run) if metric in each and each["step"]}


def chart(metric):
    return f'[data-metric="{metric}"]'


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()
    return texts(browser, "#tip td")


def hide(browser, index):
    find(browser, "#runs input")[index].click()


def overflow(browser):
    """List what is wider than its box, or reaches past the side of the screen."""
    return browser.execute_script(
        """return [...document.querySelectorAll("html, .scrolls, .name span, td, #tip")].filter((node) =>
            node.scrollWidth > node.clientWidth + 1 || node.getBoundingClientRect().right > screen.width
        ).map((node) => node.textContent.slice(0, 60))"""
    )


@pytest.mark.parametrize("axis", ["time", "tokens"])
def test_every_point_is_drawn_on_each_axis(browser, show, runs, tmp_path, axis):
    # Whether rounding loses a point depends on its digits, so several ends are tried.
    large = [copied(runs.single, tmp_path / str(n), token_factor=n) for n in range(987_654_321, 987_654_327)]
    assert column(large[0], "tokens")[-1] > 1e9
    for shown in [[runs.single], [runs.single, runs.base], [runs.student], *([each] for each in large)]:
        show(*shown)
        choose(browser, axis)
        dots = find(browser, f"{chart('eval_mask_loss')} circle:not(.best)")
        assert len(dots) == sum(len(column(run, "eval_mask_loss")) for run in shown)
        if len(shown) == 1:
            find(browser, f"{chart('loss')} > svg")[0].send_keys(Keys.END)
            assert f"step {records(shown[0])[-1]['step']}," in texts(browser, "#tip td")[1]


def test_the_run_that_peaked_wins_and_its_best_step_is_marked(browser, show, runs):
    peak, flat = scores(runs.peak, "eval_score"), column(runs.flat, "eval_score")
    step, last = max(peak, key=peak.get), peak[60]
    assert last < min(flat) == max(flat) < peak[step]
    kept = json.loads((runs.peak / "best" / "predictions" / "scores.json").read_text())["colour_dev"]["acc"]
    show(runs.flat, runs.peak)
    assert table_of_runs(browser)["peak"][SCORE] == f"{kept:g} step {step}; last {last:g}"
    assert seen(browser, "#runs tr:has(.wins) bdi") == ["peak"]
    assert seen(browser, f"{chart('eval_score')} .label") == [f"best {kept:g} at step {step}"]
    ring = find(browser, f"{chart('eval_score')} .best")[0]
    ActionChains(browser, duration=0).move_to_element(ring).perform()
    assert texts(browser, "#tip td")[3:] == ["peak", f"step {step}, its best", f"{kept:g}"]


def test_the_winner_is_one_of_the_runs_shown(browser, show, runs, tmp_path):
    show(runs.flat, runs.peak, copied(runs.flat, tmp_path / "twin"))
    hide(browser, 1)
    assert seen(browser, "#runs tr:has(.wins) bdi") == ["flat", "twin"]


def test_the_loss_to_beat_is_a_line_beside_the_loss_that_it_is_for(browser, show, runs):
    to_beat, losses = column(runs.base, "eval_frequency_loss")[-1], scores(runs.base, "eval_mask_loss")
    show(runs.base, runs.student)
    (first, best), second = list(table_of_runs(browser)["base"].items())[:2]
    assert first == MASK_LOSS and best.startswith(f"{min(losses.values()):.4g} ")
    assert second == ("Loss to beat by word frequency", f"{to_beat:.4g}")
    own = find(browser, "#main figure")[0]
    assert own.get_attribute("data-metric") == "eval_mask_loss"
    assert f"loss to beat {to_beat:.4g}" in seen(own, ".label") and "frequencies" in seen(own, ".note")[0]
    (line,) = find(own, ".reference")
    heights = [float(dot.get_attribute("cy")) for dot in find(own, "circle:not(.best)")]
    values = column(runs.base, "eval_mask_loss") + column(runs.student, "eval_mask_loss")
    (low, bottom), *_, (high, top) = sorted(zip(values, heights, strict=True))
    expected = bottom + (to_beat - low) / (high - low) * (top - bottom)
    assert 0 < float(line.get_attribute("y1")) == pytest.approx(expected, abs=1)
    assert find(browser, f"{chart('eval_frequency_loss')}, {chart('eval_teacher_mlm_loss')}") == []
    teacher = column(runs.student, "eval_teacher_mlm_loss")[-1]
    assert f"teacher {teacher:.4g}" in texts(browser, f"{chart('eval_mlm_loss')} .label")


def test_a_phone_shows_every_column_and_a_tap_gives_values(browser, show, runs):
    with on_a_phone(browser):
        show(runs.base, runs.student, runs.peak)
        assert overflow(browser) == []
        assert f"{column(runs.base, 'loss')[-1]:.4g}" in seen(browser, "#runs tbody tr:first-child td")
        tap(browser, find(browser, f"{chart('eval_mask_loss')} circle:not(.best)")[2])
        name, place, value = seen(browser, "#tip td")[:3]
        assert (name, place[:6], value) == ("base", "step 6", f"{scores(runs.base, 'eval_mask_loss')[6]:.5g}")
        assert overflow(browser) == []
        tap(browser, find(browser, f"{chart('lr')} > svg")[0])
        WebDriverWait(browser, 10).until(lambda _: find(browser, f"{chart('lr')} > svg:focus"))
        assert seen(browser, "#tip .name")[-1] == "peak"
        tap(browser, find(browser, "h1")[0])
        assert texts(browser, "#tip td") == []


def test_the_keyboard_reaches_every_point(browser, show, runs):
    show(runs.base)
    find(browser, "[name=smoothing]")[0].send_keys(Keys.TAB)
    losses = {each["step"]: each["eval_mask_loss"] for each in records(runs.base) if "eval_mask_loss" in each}
    assert texts(browser, "#tip td")[2] == f"{losses[12]:.5g}"
    walked = [press(browser, key)[2] for key in [Keys.HOME] + [Keys.RIGHT] * (len(losses) - 1)]
    assert walked == [f"{loss:.5g}" for loss in losses.values()]
    assert press(browser, Keys.LEFT, "+")[2] == f"{losses[9]:.5g}" and seen(browser, "#unzoom")
    assert press(browser, Keys.HOME)[2] == f"{losses[6]:.5g}"
    assert press(browser, "-", Keys.ESCAPE) == [] and not seen(browser, "#unzoom")


def test_a_live_run_set_by_epochs_says_how_far_it_is(browser, show, runs, tmp_path):
    live = [copied(runs.flat, tmp_path / "tuning", until=23), copied(runs.fit, tmp_path / "fitting", until=4)]
    show(*live, runs.stopped, runs.paused, runs.flat)
    planned = json.loads((runs.paused / "run.json").read_text())["options"]["max_steps"]
    assert [row["Steps"] for row in table_of_runs(browser).values()] == [
        *("23 of 60", "4 of 6", "1 of 60", f"1 of {planned}", "60 finished")
    ]


def test_a_run_that_stopped_early_is_finished(browser, show, runs, tmp_path):
    show(runs.impatient, copied(runs.impatient, tmp_path / "before", until=17))
    assert [row["Steps"] for row in table_of_runs(browser).values()] == ["18 finished early", "12 of 60"]


def test_the_options_that_differ_follow_the_runs_shown(browser, show, runs):
    show(runs.base, runs.student, runs.single)
    assert f"--teacher – {runs.student.parent / 'teacher'} –" in seen(browser, "#differences tbody tr")
    hide(browser, 1)
    assert seen(browser, "#differences tr") == [
        *("Option base single", "--max_steps 12 6", "--log_steps 1 2", "--eval_steps 3 1000")
    ]
    assert not seen(browser, chart("loss in layer stages"))
    hide(browser, 2)
    assert seen(browser, "summary") == ["All options"]
    hide(browser, 1)
    assert "--teacher" in seen(browser, "#differences tbody th")


def test_deep_runs_are_found_and_damaged_ones_are_named(browser, show, runs, tmp_path, caplog):
    top = tmp_path / "all"
    for name in ("near", "sweep/lr/deep", "bad_record", "bad_log", "newer", "lost_log"):
        copied(runs.base, top / name)
    (top / "bad_record" / "run.json").write_text('{"job": "pre')
    (top / "bad_log" / "metrics.jsonl").write_bytes(bytes(range(256)))
    (top / "newer" / "run.json").write_text('{"format_version": 99}')
    (top / "lost_log" / "metrics.jsonl").unlink()
    show(top)
    assert list(table_of_runs(browser)) == ["near", "deep"]
    (shown,) = seen(browser, "#warnings")
    for name in ("bad_record", "bad_log", "newer", "lost_log"):
        assert name in shown and name in caplog.text


def test_long_names_are_shown_whole(browser, show, runs, tmp_path):
    names = [f"{'ernie_tiny_wikipedia_and_books_' * 3}seed_{seed}" for seed in (1, 2)]
    folders = [
        copied(run, tmp_path / name) for run, name in zip((runs.base, runs.single), names, strict=True)
    ]
    with on_a_phone(browser):
        show(*folders)
        tap(browser, find(browser, f"{chart('eval_mask_loss')} circle")[0])
        assert seen(browser, "#tip .name") == names and overflow(browser) == []
    show(*folders)
    assert seen(browser, "#runs bdi") == seen(browser, "#differences bdi") == names
    assert browser.execute_script(
        "return [...document.querySelectorAll('.name > span')].every((n) => n.scrollWidth <= n.clientWidth)"
    )


def test_a_layer_stage_is_named_and_its_loss_stands_apart(browser, show, runs, tmp_path):
    early, later = (
        copied(runs.student, tmp_path / name, until) for name, until in (("early", 2), ("later", 5))
    )
    show(runs.base, early, later, runs.student)
    rows = table_of_runs(browser)
    assert [rows[name]["Steps"] for name in ("early", "later")] == [
        "2 of 10 in layer_0",
        "5 of 10 in layer_1",
    ]
    stages = {runs.base: "pretrain", early: "layer_0", later: "layer_1", runs.student: "end_to_end"}
    for run, stage in stages.items():
        losses = {heading: text for heading, text in rows[run.name].items() if "Training loss" in heading}
        assert losses == {f"Training loss {stage}": f"{column(run, 'loss')[-1]:.4g}"}
    assert len(find(browser, f"{chart('loss')} .curve")) == 2
    find(browser, f"{chart('loss in layer stages')} > svg")[0].send_keys(Keys.HOME)
    assert texts(browser, "#tip td")[:2] == ["early", "layer_0, step 1"]


def test_the_tables_need_no_script(browser, show, runs):
    shown = (runs.flat, runs.peak, runs.student)
    show(*shown)
    expected = table_of_runs(browser), seen(browser, "#differences tr")
    with without_scripts(browser):
        show(*shown)
        assert (
            find(browser, "figure") == [] and seen(browser, "#no-charts") and not seen(browser, "#controls")
        )
        assert (table_of_runs(browser), seen(browser, "#differences tr")) == expected
        assert seen(browser, "#runs tr:has(.wins) bdi") == ["peak"] and len(expected[1]) > 3

"""What the page is given to draw. tests/interop has what a browser makes of it."""

import json
import math
import os
import tracemalloc
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_pt import InputError, ReportOptions, report
from ernie_pt.jobs.report import curves, kept_lines
from ernie_pt.jobs.report.curves import MOST_POINTS, curves_of
from ernie_pt.runs import record
from ernie_pt.runs.options import LoopOptions
from tests.support import STORED, run_python
from tests.support.reporting import CLOSING, MARKUP, held_out, line, write_run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.tables, self._in_data, self._cell = [], {}, False, None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._in_data = ("id", "data") in attributes
        if tag == "table":
            self._rows = self.tables[dict(attributes)["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("th", "td"):
            self._cell = "★ " * ("wins" in dict(attributes).get("class", ""))

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._rows[-1].append(self._cell.strip())
            self._cell = None

    def column(self, heading):
        headings, *rows = self.tables["runs"]
        return [row[headings.index(heading)] for row in rows]

    def handle_data(self, text):
        if self._cell is not None:
            self._cell += text
        if self._in_data:
            self.data, self._in_data = json.loads(text), False


@pytest.fixture
def page(tmp_path):
    return lambda *runs: Page(report(ReportOptions(runs=runs, out=tmp_path / "pages" / "report.html")))


def points(run, metric, axis="step", column="y"):
    own = [(piece, curve) for piece in run["pieces"] for curve in piece["curves"] if curve["name"] == metric]
    return [point for piece, curve in own for point in zip(piece["x"][axis], curve[column], strict=True)]


def test_curves_go_by_step_tokens_and_time(tmp_path, page):
    lines = [line(10), held_out(15, 7.0), line(20, tokens_per_s=25.0), held_out(20, 6.0)]
    (run,) = page(write_run(tmp_path / "run", lines)).data["runs"]
    assert points(run, "loss", "tokens") == [(1000, 10), (2000, 5)]
    assert points(run, "loss", "time") == [(20, 10), (60, 5)]
    assert points(run, "eval_mlm_loss", "time") == [(40, 7), (60, 6)]


def test_a_live_resumed_run_with_bad_steps_is_drawn_once(tmp_path, page):
    skipped = {name: value for name, value in line(4).items() if name != "loss"}
    lines = [
        line(1),
        line(2, loss=9.0),
        held_out(2, 9.0),
        line(3),
        line(2),
        line(3, loss=math.inf),
        skipped,
        line(5),
    ]
    folder = write_run(tmp_path / "run", lines, tail='{"step": 6, "lo')
    before = (folder / "metrics.jsonl").read_bytes()
    (run,) = page(folder).data["runs"]
    assert points(run, "loss") == [(1, 100), (2, 50), (3, None), (4, None), (5, 20)]
    assert points(run, "eval_mlm_loss") == [] and (folder / "metrics.jsonl").read_bytes() == before


def test_a_long_run_is_thinned_but_keeps_its_spike():
    steps = range(1, 10 * MOST_POINTS + 1)
    run = curves_of([line(step, loss=102.0 if step == 777 else 2.0) for step in steps])
    assert points(run, "loss") == [(step, 12 if step == 780 else 2) for step in steps[9::10]]
    assert dict(points(run, "loss", column="high"))[780] == 102


def test_a_resume_may_go_back_past_lines_that_are_already_on_disk(monkeypatch):
    clean = [
        each for step in range(1, 41) for each in (line(step), held_out(step, 1.0))[: 1 + (step % 7 == 0)]
    ]
    expected = curves_of(clean)
    for module in (curves, kept_lines):
        monkeypatch.setattr(module, "BLOCK_LINES", 3)
    lost = [line(step, loss=9.0, tokens_per_s=1.0) for step in range(6, 35)]
    assert curves_of(iter([*clean[:5], *lost, *clean[5:]])) == expected
    assert points(expected, "eval_mlm_loss", "time") == [(2 * step, 1) for step in range(7, 41, 7)]


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "MOST_POINTS", 50)
    for module in (curves, kept_lines):
        monkeypatch.setattr(module, "BLOCK_LINES", 100)
    peaks = []
    for count in (600, 6000):
        folder = write_run(tmp_path / str(count), map(line, range(1, count + 1)))
        tracemalloc.start()
        report(ReportOptions(runs=folder, out=tmp_path / "a.html"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0]


def test_stages_and_the_planned_length(tmp_path, page):
    lines = [line(2, stage="layer_0"), held_out(3, 1.0, "layer_0"), line(4, stage="layer_1")]
    folder = write_run(tmp_path / "run", lines, job="distill", layer_steps=3, layer_map=[1, 3], max_steps=10)
    made = page(folder / "metrics.jsonl")
    (run,) = made.data["runs"]
    assert [(stage["name"], stage["start"]["step"]) for stage in run["stages"]] == [
        ("layer_0", 0),
        ("layer_1", 3),
    ]
    assert made.column("Steps") == ["4 of 16 in layer_1"]


def test_runs_get_short_names_and_their_differences(tmp_path, page):
    write_run(tmp_path / "runs" / "a", [line(1)], lr=0.1, wd=0)
    write_run(tmp_path / "runs" / "b", [], lr=0.2, wd=0.0, teacher="t", patience=None)
    other = write_run(tmp_path / "old" / "a", [line(1)], lr=None, wd=0)
    assert page(tmp_path / "runs", other, other / "run.json", other).tables["differences"] == [
        ["Option", "runs/a", "b", "old/a"],
        ["--teacher", "–", "t", "–"],
        ["--lr", "0.1", "0.2", "unset"],
    ]


def test_a_run_without_a_record_differs_in_nothing(tmp_path, page):
    write_run(tmp_path / "a", [line(1)], lr=0.1)
    (write_run(tmp_path / "b", [line(1)]) / "run.json").unlink()
    assert page(tmp_path).tables["differences"][1:] == []


@given(st.floats(1, 1e6), st.integers(1, 10**13))
def test_the_last_point_is_exactly_the_end_of_each_axis(speed, tokens):
    run = curves_of([line(7, tokens=tokens, tokens_per_s=speed), held_out(7, 1.0)])
    for axis, end in run["end"].items():
        assert points(run, "loss", axis)[-1][0] == points(run, "eval_mlm_loss", axis)[-1][0] == end


def test_scores_after_the_last_line_of_training_keep_its_pace():
    run = curves_of([line(10), held_out(12, 2.0), held_out(15, 1.0)])
    assert points(run, "eval_mlm_loss", "time") == [(24, 2), (30, 1)]


def scored(*values, name="dev"):
    """An evaluation every 10 steps, from step 0."""
    scores = [{"eval_score": value, f"eval_{name}_acc": value} for value in values]
    return [{"step": 10 * number, "stage": "finetune", **each} for number, each in enumerate(scores)]


def test_runs_are_ranked_by_their_best_score_on_the_same_data(tmp_path, page):
    write_run(tmp_path / "flat", scored(99.0, 88.5, 88.5, 88.5))
    write_run(tmp_path / "other task", scored(50.0, 95.0, name="other"))
    write_run(tmp_path / "peak", scored(50.0, 80.0, 91.5, 87.0))
    write_run(tmp_path / "untrained", scored(99.0))
    assert page(tmp_path).column("Best held-out score eval_score") == [
        "88.5 step 10; last 88.5; 99 before training",
        "95 step 10; last 95",
        "★ 91.5 step 20; last 87",
        "– 99 at step 0",
    ]


def test_the_best_of_a_thinned_curve_is_a_real_line(tmp_path, page):
    lines = [held_out(step, 0.5 if step == 1234 else 2.0) for step in range(1, 2 * MOST_POINTS + 1)]
    made = page(write_run(tmp_path / "run", lines))
    assert made.column("Best held-out loss eval_mlm_loss") == ["0.5 step 1,234; last 2"]


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"patience": 2}, "30 finished early"),
        ({"patience": 3}, "30 of 90"),
        ({"patience": 2, "best_threshold": 95}, "30 of 90"),
        ({"patience": 2, "max_steps": 30}, "30 finished"),
        ({"patience": "soon", "max_steps": "many"}, "30"),
    ],
)
def test_a_run_out_of_patience_is_finished(tmp_path, page, options, steps):
    options = {"max_steps": 90, "best_metric": "eval_score"} | options
    run = write_run(tmp_path / "run", scored(0.0, 90.0, 80.0, 90.0), job="finetune", **options)
    assert page(run).column("Steps") == [steps]


def test_the_planned_steps_are_recorded_and_never_made_up(tmp_path, page):
    options = {"epochs": 3, "eval_steps": 100, "save_steps": 100, "lr": 1e-3, "warmup": 0.1}
    lines = [line(230, stage="finetune", lr=1e-3 * (540 - 229) / (540 - 54))]
    run = write_run(tmp_path / "run", lines, job="finetune", warmup_steps=None, **options)
    assert page(run).column("Steps") == ["230"]
    record.write_run("finetune", LoopOptions(save_dir=run), 540)
    assert page(run).column("Steps") == ["230 of 540"]


def test_the_runs_of_earlier_releases_report(page):
    names = ("run-1", "run-2", "finetune-run-1", "fit-run-1")
    assert page(*(STORED / name for name in names)).column("Steps") == [
        "3 of 6",
        "3 of 6",
        "3 of 10",
        "3 of 8",
    ]
    assert len(page(STORED).data["runs"]) == len(list(STORED.rglob("metrics.jsonl")))


def test_links_and_runs_inside_runs(tmp_path, page, caplog):
    outer = write_run(tmp_path / "runs" / "outer", [line(1)])
    write_run(outer / "tuned", [line(1)])
    (outer.parent / "latest").symlink_to(outer)
    (outer / "loop").symlink_to(tmp_path)
    (outer.parent / "linked").symlink_to(write_run(tmp_path / "elsewhere", [line(1)]))
    write_run(tmp_path / "not asked for", [line(1)])
    assert page(outer.parent).column("Run") == ["linked pretrain", "outer pretrain", "tuned pretrain"]
    assert not caplog.text
    assert page(outer).column("Run") == ["outer pretrain"] and str(outer / "tuned") in caplog.text


def test_a_name_that_is_not_utf_8_is_escaped(tmp_path, page):
    assert page(write_run(tmp_path / os.fsdecode(b"\xff"), [line(1)])).column("Run") == ["\\udcff pretrain"]


def test_markup_in_names_adds_nothing_to_the_page(tmp_path, page):
    plain = page(write_run(tmp_path / "plain", [line(1)], note="plain"))
    marked = page(write_run(tmp_path / MARKUP, [line(1, stage=CLOSING)], note=CLOSING))
    assert marked.tags == plain.tags and marked.data["runs"][0]["name"] == MARKUP


def test_mistakes_are_named(tmp_path, page):
    with pytest.raises(InputError, match="gone does not exist"):
        page(tmp_path / "gone")
    with pytest.raises(InputError, match=r"has no metrics\.jsonl"):
        page(tmp_path)
    with pytest.raises(InputError, match=r"metrics\.jsonl, line 1: expected a JSON object"):
        page(write_run(tmp_path / "run", [], tail="step,loss\n"))
    with pytest.raises(InputError, match=r"must name an \.html file"):
        ReportOptions(runs=tmp_path, out=tmp_path / "run" / "metrics.jsonl")


VALUES = st.floats() | st.integers() | st.sampled_from([None, True, "text", [], 10**400])
NAMES = st.sampled_from(["stage", "loss", "tokens", "tokens_per_s", "eval_loss"])


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 9), st.dictionaries(NAMES, VALUES)), max_size=8))
def test_any_values_give_json_whose_axes_never_go_back(lines):
    run = curves_of([{"step": step, **values} for step, values in lines])
    json.dumps(run, allow_nan=False)
    assert all(axis == sorted(axis) for piece in run["pieces"] for axis in piece["x"].values())


def test_the_command_needs_no_paddle(tmp_path):
    write_run(tmp_path / "run", [line(1)], tail="cut sh\n" + json.dumps(line(2)) + "\n")
    script = "import sys; sys.modules['paddle'] = None; from ernie_pt.cli.main import main; main()"
    result = run_python("-c", script, "report", "run", cwd=tmp_path)
    assert result.stdout == "report.html\n" and "first line 2" in result.stderr
    assert points(Page(tmp_path / "report.html").data["runs"][0], "loss") == [(1, 100), (2, 50)]

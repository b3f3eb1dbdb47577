"""What the page is given to draw. tests/interop/test_report_page.py has what a browser makes of it."""

import json
import math
import tracemalloc
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_pt import InputError, ReportOptions, report
from ernie_pt.jobs.report import curves, kept_lines
from ernie_pt.jobs.report.curves import MOST_POINTS, curves_of
from tests.support import run_python
from tests.support.reporting import CLOSING, MARKUP, held_out, line, write_run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self._in_data = [], False
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._in_data = ("id", "data") in attributes

    def handle_data(self, text):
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
    (run,) = page(folder / "metrics.jsonl").data["runs"]
    assert [(stage["name"], stage["start"]["step"]) for stage in run["stages"]] == [
        ("layer_0", 0),
        ("layer_1", 3),
    ]
    assert (run["end"]["step"], run["planned"]) == (4, 16)


def test_runs_get_short_names_and_their_differences(tmp_path, page):
    write_run(tmp_path / "runs" / "a", [line(1)], lr=0.1, wd=0)
    write_run(tmp_path / "runs" / "b", [], lr=0.2, wd=0.0, teacher="t")
    other = write_run(tmp_path / "old" / "a", [line(1)], lr=None, wd=0)
    data = page(tmp_path / "runs", other, other / "run.json", other).data
    assert [run["name"] for run in data["runs"]] == ["runs/a", "b", "old/a"]
    assert [row for row in data["options"] if row["differs"]] == [
        {"name": "lr", "values": ["0.1", "0.2", "unset"], "differs": True}
    ]


def test_markup_in_names_adds_nothing_to_the_page(tmp_path, page):
    plain = page(write_run(tmp_path / "plain", [line(1)]))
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

"""The page's tables, as plain HTML, so that they show where no script runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ernie_pt.jobs.report.curves import last_curves
from ernie_pt.jobs.report.differences import OptionRow
from ernie_pt.jobs.report.markup import Markup, duration, joined, number, tag
from ernie_pt.jobs.report.scores import TITLES, judged_metrics, standings

Run = dict[str, Any]
COLOURS, DASHES = 8, ("none", "6 3", "2 2")


@dataclass(frozen=True)
class Cell:
    value: str
    detail: str = ""
    standing: tuple[int, int] | None = None
    """The number of the run's held-out data, and how many runs did better on it."""


@dataclass(frozen=True)
class Column:
    title: str
    detail: str
    cells: list[Cell | None]
    label: str = ""
    """Stands over each value on a narrow screen, if the title would not say enough."""


def line_style(index: int) -> dict[str, Any]:
    """Choose the colour and the dashes of a run's curves."""
    return {"colour": index % COLOURS, "dashes": DASHES[index // COLOURS % len(DASHES)]}


def columns_of(runs: list[Run]) -> list[Column]:
    """Lay out the table of runs, with the scores first."""
    columns = [*_score_columns(runs), *_loss_columns(runs), Column("Steps", "", list(map(_steps, runs)))]
    skipped = [last_curves(run).get("skipped_steps", {}).get("last") for run in runs]
    if any(skipped):
        columns.append(Column("Skipped steps", "", [Cell(number(count)) for count in skipped]))
    return [
        *columns,
        Column("Tokens", "", [Cell(number(run["end"]["tokens"], 3)) for run in runs]),
        Column("Training time", "", [_time(run["end"]) for run in runs]),
        Column("Last line", "", [Cell(*run["written"].split()) if run["pieces"] else None for run in runs]),
    ]


def _score_columns(runs: list[Run]) -> Iterator[Column]:
    for metric in judged_metrics(runs):
        scores = [run["scores"].get(metric) for run in runs]
        cells = [own and _score(own, rank) for own, rank in zip(scores, standings(runs, metric), strict=True)]
        title = TITLES.get(metric, "").replace("Held", "Best held")
        yield Column(title or "Best", metric, cells, title or f"Best {metric}")
        references = [run["references"].get(metric, {}) for run in runs]
        to_beat = [
            Cell(number(each["value"])) if each.get("kind") == "frequency" else None for each in references
        ]
        if any(to_beat):
            yield Column("Loss to beat", "by word frequency", to_beat)


def _score(score: dict[str, Any], standing: tuple[int, int] | None) -> Cell:
    last = "not finite" if score["last"] is None else number(score["last"])
    if not score["best"]:
        return Cell("–", last if score["last"] is None else f"{last} at step 0")
    best, start = score["best"], score["start"]
    detail = f"step {best['step']:,}; last {last}"
    if start is not None and best["sign"] * (start - best["value"]) > 0:  # training has only done harm
        detail += f"; {number(start)} before training"
    return Cell(number(best["value"]), detail, standing)


def _loss_columns(runs: list[Run]) -> Iterator[Column]:
    """Give each stage that a run is in a column of its own, since each has another loss."""
    stages = [run["stages"][-1]["name"] if run["stages"] else None for run in runs]
    losses = [
        {
            piece["stage"]: curve["last"]
            for piece in run["pieces"]
            for curve in piece["curves"]
            if curve["name"] == "loss"
        }
        for run in runs
    ]
    for stage in dict.fromkeys(stages):
        cells = [
            Cell(number(own[stage])) if now == stage and stage in own else None
            for now, own in zip(stages, losses, strict=True)
        ]
        if any(cells):
            yield Column("Training loss", stage or "", cells, f"Loss in {stage or 'training'}")


def _steps(run: Run) -> Cell:
    step, planned = run["end"]["step"], run["planned"]
    if run["stopped_early"]:
        return Cell(f"{step:,}", "finished early")
    if planned is None or step >= planned:
        return Cell(f"{step:,}", "" if planned is None else "finished")
    stage = run["stages"][-1]["name"] if run["stages"] else run["job"]
    return Cell(f"{step:,} of {planned:,}", "" if stage in (run["job"], "") else f"in {stage}")


def _time(end: dict[str, float]) -> Cell:
    return Cell(duration(end["time"]), f"{end['tokens'] / end['time']:,.0f} tokens/s" if end["time"] else "")


def runs_table(runs: list[Run], columns: list[Column]) -> Markup:
    heads = [tag("th", each.title, " ", tag("small", each.detail), scope="col") for each in columns]
    rows = [
        tag(
            "tr",
            tag("th", _name(run, index, tag("small", run["job"])), scope="row"),
            *(_cell(column, index) for column in columns),
            data_run=index,
        )
        for index, run in enumerate(runs)
    ]
    return _table("runs", [tag("th", "Run", scope="col"), *heads], rows)


def _cell(column: Column, index: int) -> Markup:
    cell = column.cells[index]
    if cell is None:
        return tag("td", "–", class_="lacking")
    test, rank = cell.standing or (None, None)
    rivals = sum(bool(each and each.standing and each.standing[0] == test) for each in column.cells)
    return tag(
        "td",
        tag("span", cell.value),
        " ",
        tag("small", cell.detail),
        class_=cell.standing and ("score wins" if rank == 0 and rivals > 1 else "score"),
        data_label=column.label or column.title,
        data_test=test,
        data_rank=rank,
    )


def ranking_note(runs: list[Run], columns: list[Column]) -> Markup:
    """Explain the mark of the winner, and name the runs that share a column but cannot be compared."""
    notes: list[str] = []
    for column in columns:
        groups: dict[int, list[str]] = {}
        for run, cell in zip(runs, column.cells, strict=True):
            if cell and cell.standing:
                groups.setdefault(cell.standing[0], []).append(run["name"])
        if any(len(names) > 1 for names in groups.values()):
            notes.insert(0, "★ marks the best of the runs shown.")
        if len(groups) > 1:
            listed = " | ".join(", ".join(names) for names in groups.values())
            notes.append(f"{column.detail} is ranked within each group that was scored alike: {listed}.")
    return tag("p", " ".join(dict.fromkeys(notes)), id="ranking", class_="note") if notes else joined()


def options_table(identifier: str, runs: list[Run], options: list[OptionRow]) -> Markup:
    heads = [tag("th", _name(run, index), scope="col", data_run=index) for index, run in enumerate(runs)]
    rows = []
    for option in options:
        cells = [
            tag(
                "td",
                "–" if value is None else value,
                class_="lacking" if value is None else None,
                data_run=index,
                data_group=group,
                data_label=run["name"],
            )
            for index, (run, value, group) in enumerate(zip(runs, option.values, option.groups, strict=True))
        ]
        rows.append(tag("tr", tag("th", f"--{option.name}", scope="row"), *cells))
    return _table(identifier, [tag("th", "Option", scope="col"), *heads], rows)


def _table(identifier: str, heads: list[Markup], rows: list[Markup]) -> Markup:
    table = tag("table", tag("thead", tag("tr", *heads)), tag("tbody", *rows), id=identifier)
    return tag("div", table, class_="card scrolls")


def _name(run: Run, index: int, *below: str) -> Markup:
    style = line_style(index)
    line = tag("line", x1=0, x2=16, y1=3, y2=3, stroke_dasharray=style["dashes"])
    sample = tag("svg", line, width=16, height=6, class_=f"run{style['colour']}", aria_hidden="true")
    return tag("label", sample, tag("span", tag("bdi", run["name"]), " ", *below), class_="name")

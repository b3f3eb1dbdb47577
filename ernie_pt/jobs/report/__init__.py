"""One HTML page of the curves and options of runs, finished or not."""

import base64
import hashlib
import json
import logging
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from tyro.conf import Positional

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.out_file import is_stream, out_file, refuse_inputs
from ernie_pt.jobs.report import tables
from ernie_pt.jobs.report.differences import option_rows
from ernie_pt.jobs.report.find import find_runs
from ernie_pt.jobs.report.markup import joined, tag
from ernie_pt.jobs.report.runs import describe_runs
from ernie_pt.jobs.report.scores import TITLES, judged_metrics

logger = logging.getLogger(__name__)

_NAME_PIXELS, _COLUMN_PIXELS = 220, 95
_DRAWN = ("name", "stages", "pieces", "end", "references")


@dataclass(kw_only=True)
class ReportOptions:
    runs: Positional[list[Path]]
    """The --save_dir of each run, or a folder of such folders."""
    out: Path = Path("report.html")
    """The page to write."""

    def __post_init__(self) -> None:
        runs = [self.runs] if isinstance(self.runs, str | Path) else self.runs
        self.runs, self.out = [Path(run) for run in runs], Path(self.out)
        if not self.runs:
            raise InputError("Name at least one run: ernie-pt report RUN...")
        if self.out.is_dir() or not (self.out.suffix.lower() in (".html", ".htm") or is_stream(self.out)):
            raise InputError(f"--out is {self.out}, but must name an .html file.")


def report(options: ReportOptions) -> Path:
    """Write the page, and give its path. The runs are only read."""
    warnings: list[str] = []
    folders = find_runs(options.runs, warnings)
    refuse_inputs(options.out, [file for folder in folders for file in folder.glob("*.json*")])
    runs = describe_runs(folders, warnings)
    for warning in warnings:
        logger.warning("%s", warning)
    with out_file(options.out) as file:
        file.write(_page(runs, warnings).encode())
    return options.out


def _page(runs: list[dict[str, Any]], warnings: list[str]) -> str:
    """Fill in the page. Users' text enters only escaped, and the page may run only its own script."""
    columns, options = tables.columns_of(runs), option_rows([run["options"] for run in runs])
    differing = [row for row in options if row.differs]
    data = {
        "runs": [{key: run[key] for key in _DRAWN} | tables.line_style(i) for i, run in enumerate(runs)],
        "judged": judged_metrics(runs),
        "titles": TITLES,
    }
    style, stacked = _read("page.css"), _read("stacked.css")
    script = "".join(map(_read, ("format.js", "chart.js", "cursor.js", "page.js")))
    return Template(_read("page.html")).substitute(
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)} {_digest(stacked)}; "
        f"script-src {_digest(script)}",
        title=joined(", ".join(run["name"] for run in runs)),
        made=f"{datetime.now():%Y-%m-%d %H:%M}",
        style=style,
        stacked=stacked,
        table_width=_NAME_PIXELS + _COLUMN_PIXELS * len(columns),
        warnings=tag("ul", *(tag("li", each) for each in warnings), id="warnings") if warnings else "",
        runs=joined(tables.runs_table(runs, columns), tables.ranking_note(runs, columns)),
        differences=tables.options_table("differences", runs, differing),
        hide_differences="" if differing else "hidden",
        options=tables.options_table("options", runs, options),
        hide_options="" if options else "hidden",
        script=script,
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (files(__name__) / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

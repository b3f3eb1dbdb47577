"""One HTML page of the curves and options of runs, finished or not."""

import base64
import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from tyro.conf import Positional

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.out_file import is_stream, out_file, refuse_inputs
from ernie_pt.jobs.report.runs import describe_runs, find_runs, option_rows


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
    folders = find_runs(options.runs)
    refuse_inputs(options.out, [file for folder in folders for file in folder.glob("*.json*")])
    runs = describe_runs(folders)
    rows = option_rows([run.pop("options") for run in runs])
    with out_file(options.out) as file:
        file.write(
            _page({"runs": runs, "options": rows, "made": f"{datetime.now():%Y-%m-%d %H:%M}"}).encode()
        )
    return options.out


def _page(data: dict[str, Any]) -> str:
    """Fill in the page. Users' text enters only as JSON, and the page may run only its own script."""

    def read(name: str) -> str:
        return (files(__name__) / name).read_text("utf-8")

    def digest(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read("page.css"), read("format.js") + read("chart.js") + read("page.js")
    return Template(read("page.html")).substitute(
        policy=f"default-src 'none'; img-src data:; style-src {digest(style)}; script-src {digest(script)}",
        style=style,
        script=script,
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )

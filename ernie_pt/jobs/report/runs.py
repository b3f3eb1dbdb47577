"""Reads the runs of a report. One that is damaged costs the others nothing."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.report.curves import curves_of
from ernie_pt.jobs.report.find import short_names
from ernie_pt.jobs.report.progress import progress_of
from ernie_pt.jobs.report.scores import references_of, scores_of
from ernie_pt.runs.metrics import METRICS_FILE, Metrics, parse_record
from ernie_pt.runs.record import read_run
from ernie_pt.text.lines import MAX_LINE_CHARACTERS


def describe_runs(folders: list[Path], warnings: list[str]) -> list[dict[str, Any]]:
    """Describe each run that can be read, and add the others to `warnings`. Raise if none can."""
    runs, errors = [], []
    for name, folder in zip(short_names(folders), folders, strict=True):
        try:
            runs.append({"name": name, **_describe(folder, warnings)})
        except InputError as error:
            errors.append(error)
            warnings.append(f"Left out {name}: {error}")
    if not runs:
        raise errors[0]
    return runs


def _describe(folder: Path, warnings: list[str]) -> dict[str, Any]:
    log = folder / METRICS_FILE
    try:
        record, written = read_run(folder), log.stat().st_mtime
        run = curves_of(_read(log, warnings))
    except OSError as error:
        if not (error.filename and Path(error.filename).parent.resolve() == folder.resolve()):
            raise  # such as a full TMPDIR, which is no fault of the run
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    run |= {"job": str(record.get("job") or ""), "options": record.get("options", {})}
    run |= {"written": f"{datetime.fromtimestamp(written):%Y-%m-%d %H:%M}", "references": references_of(run)}
    return run | progress_of(record, run) | {"scores": scores_of(run)}


def _read(log: Path, warnings: list[str]) -> Iterator[Metrics]:
    if not log.is_file():
        raise InputError(f"{log} is not a file.")
    unreadable = first = 0
    found = False
    # Latin-1 hands each byte on as it is, and still ends a line at a carriage return.
    with log.open(encoding="latin-1") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
            record = parse_record(line.encode("latin-1"))
            if record and 0 <= record["step"] < 2**53:
                found = True
                yield record
            elif len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"{log}, line {number}: the line has over {MAX_LINE_CHARACTERS:,} bytes.")
            elif line.strip() and line.endswith("\n"):  # a live run may be halfway through its last line
                unreadable, first = unreadable + 1, first or number
    if unreadable and not found:
        raise InputError(f'{log}, line {first}: expected a JSON object with a whole "step", in UTF-8.')
    if unreadable:
        warnings.append(f"{log}: lines left out as unreadable: {unreadable:,}, first line {first}.")

"""Reads and writes `run.json`: the job and the options that made a model."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ernie_pt.runs.folder import BEST_FOLDER, RUN_FILE
from ernie_pt.runs.identity import as_json
from ernie_pt.runs.options import LoopOptions
from propeller_data.json_file import read_json_object, write_json
from propeller_data.versions import refuse_newer

FORMAT_VERSION = 2  # version 1 lacks the planned steps


def write_run(job: str, options: LoopOptions, steps: int | None = None) -> None:
    """Record the job, its options and the `steps` planned over all its stages, in the run's folder."""
    record = {"format_version": FORMAT_VERSION, "job": job, "options": as_json(asdict(options))}
    record["working_directory"] = os.getcwd()  # where the options' relative paths start
    if steps is not None:
        record["steps"] = steps
    write_json(options.save_dir / RUN_FILE, record)


def run_folder_of(model_folder: Path) -> Path:
    folder = model_folder.resolve()
    return folder.parent if folder.name == BEST_FOLDER else folder


def read_run(model_folder: Path) -> dict[str, Any]:
    """Return the `job`, `options` and planned `steps` of the run that made a model, if one of ours did."""
    path = run_folder_of(model_folder) / RUN_FILE
    if not path.is_file():
        return {}
    run = read_json_object(path)
    refuse_newer(path, run.get("format_version"), FORMAT_VERSION)
    options = run.get("options")
    steps = {"steps": run["steps"]} if type(run.get("steps")) is int else {}
    return {"job": run.get("job"), "options": options if isinstance(options, dict) else {}, **steps}

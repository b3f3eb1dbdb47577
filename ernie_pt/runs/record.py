"""What a model's folder says about the run that made it."""

from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.model.formats.settings import Settings, read_settings
from ernie_pt.runs.folder import BEST_FOLDER, FORMAT_VERSION, RUN_FILE


def run_folder_of(model_folder: Path) -> Path:
    folder = model_folder.resolve()
    return folder.parent if folder.name == BEST_FOLDER else folder


def read_run(model_folder: Path) -> Settings:
    """Its `job` and `options`, or nothing if no run of ours made the model."""
    path = run_folder_of(model_folder) / RUN_FILE
    if not path.is_file():
        return {}
    run = read_settings(path)
    version, options = run.get("format_version"), run.get("options")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade ernie-pt."
        )
    return {"job": run.get("job"), "options": options if isinstance(options, dict) else {}}

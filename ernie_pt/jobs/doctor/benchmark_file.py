"""The file that `doctor --benchmark` writes for sending to us."""

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from ernie_pt.jobs.doctor.finding import Finding
from ernie_pt.jobs.doctor.trial import Trial
from propeller_data.json_file import write_json

_PACKAGES = ("ernie", "paddlepaddle", "numpy", "numba", "nvidia")  # the last has CUDA's libraries and NCCL
_NAMING_FOLDERS = ("disk", "cache")


def write(path: Path, findings: Sequence[Finding], trials: Sequence[Trial]) -> None:
    """Write the versions, the trials, and the findings but for those that name the user's folders."""
    packages = {each.name: each.version for each in metadata.distributions() if _bears_on_training(each)}
    content = {
        "versions": {"python": platform.python_version(), "system": platform.platform(), **packages},
        "findings": [asdict(each) for each in findings if each.subject not in _NAMING_FOLDERS],
        "trials": [asdict(each) | {"share_of_peak": each.share_of_peak} for each in trials],
    }
    write_json(path, content)


def _bears_on_training(package: metadata.Distribution) -> bool:
    return (package.name or "").lower().startswith(_PACKAGES)

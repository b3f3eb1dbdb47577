"""Which Paddle is installed, found without importing it, and the command that installs the right one."""

import logging
import os
import shutil
import sys
from functools import cache
from importlib import metadata
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder
from pathlib import Path

from ernie_pt.errors import InputError

logger = logging.getLogger(__name__)

TESTED = "3.3"
CPU_BUILD, GPU_BUILD = "paddlepaddle", "paddlepaddle-gpu"
# These name no extra of ours, so they work from any folder. On PyPI the GPU build stops at 2.6.2.
CPU_INSTALL = f'pip install "{CPU_BUILD}>=3.3,<3.4" "numba>=0.68,<0.69" setuptools'
GPU_INSTALL = (
    f'pip install "{GPU_BUILD}>=3.3,<3.4" setuptools '
    "--extra-index-url https://www.paddlepaddle.org.cn/packages/stable/cu126/"
)


def installed() -> dict[str, str]:
    """Give the version of each build that pip has put where `import paddle` would look."""
    spec = PathFinder.find_spec("paddle")
    path = [str(Path(spec.origin).parents[1])] if spec and spec.origin else []
    found = ((name, metadata.distributions(name=name, path=path)) for name in (CPU_BUILD, GPU_BUILD))
    return {name: each.version for name, copies in found for each in copies}


def offers_gpus() -> bool:
    """Tell whether the job was given GPUs or, if nothing was said, whether the machine has their driver."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return shutil.which("nvidia-smi") is not None
    return visible[:1].isdecimal() or visible.startswith(("GPU-", "MIG-"))


def install_command() -> str:
    """Give the command that replaces any Paddle by the tested one, in the build that suits the machine."""
    builds = installed()
    install = GPU_INSTALL if GPU_BUILD in builds or offers_gpus() else CPU_INSTALL
    return f"pip uninstall -y {' '.join(builds)} && {install}" if builds else install


def describe(builds: dict[str, str]) -> str:
    return " and ".join(f"{name} {version}" for name, version in builds.items())


def is_too_old(builds: dict[str, str]) -> bool:
    return any(version.startswith(("1.", "2.")) for version in builds.values())  # 0.0.0 is a nightly


def fault(builds: dict[str, str]) -> str | None:
    """Say what is wrong with these builds, or return None if they are the tested one."""
    if is_too_old(builds):
        return f"{describe(builds)} is installed, but ernie-pt needs Paddle {TESTED}"
    if len(builds) > 1:
        return f"{describe(builds)} have overwritten each other's files"
    if any(not version.startswith(f"{TESTED}.") for version in builds.values()):
        return f"{describe(builds)} is installed, but only {TESTED} is tested"
    return None


@cache
def require_usable() -> None:
    """Refuse Paddle 2, which cannot run our models, and warn of any other fault."""
    builds = installed()
    if found := fault(builds):
        message = f"{found}. Run: {install_command()}"
        if is_too_old(builds):
            raise InputError(message)
        logger.warning(message)


class _Guard(MetaPathFinder):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname.startswith("propeller_data.shards") and sys.modules.get("paddle"):
            require_usable()


def guard_imports() -> None:
    """Check Paddle before the shards' gzip library loads after it, which is a segfault beside Paddle 2.

    Anyone may have imported Paddle by then, so no order of our own imports could ensure that.
    """
    sys.meta_path.insert(0, _Guard())


def idle_gpus() -> tuple[str, str] | None:
    """Give the cause and the remedy if a run on the CPU leaves GPUs idle."""
    if not offers_gpus():
        return None
    if list(installed()) == [GPU_BUILD]:
        remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that the driver suits this build's CUDA."
        return "Paddle's GPU build is running on the CPU", remedy
    return "this is Paddle's CPU build", f"To use them, run: {install_command()}"

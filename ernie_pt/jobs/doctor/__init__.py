"""Checks the install, the device, the launcher and the disk. Paddle may crash, so it runs in children."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ernie_pt.errors import require_range
from ernie_pt.jobs.doctor import children, host
from ernie_pt.jobs.doctor.finding import Finding


@dataclass(kw_only=True)
class DoctorOptions:
    save_dir: Path = Path(".")
    """Check the disk on which this folder is, or would be."""
    launcher: bool = True
    """Start two processes under Paddle's launcher, on 127.0.0.1, and sum a tensor over them."""
    timeout: float = 300
    """Seconds after which a check counts as hung."""

    def __post_init__(self) -> None:
        self.save_dir = Path(self.save_dir)
        require_range(self, "timeout", low=0)


def doctor(options: DoctorOptions | None = None) -> list[Finding]:
    """Run every check, and return the findings."""
    return list(examine(options or DoctorOptions()))


def examine(options: DoctorOptions) -> Iterator[Finding]:
    """Yield each finding as soon as it is known."""
    yield host.machine()
    yield host.disk(options.save_dir)
    yield host.cache()
    install = host.paddle_install()
    yield install
    if install.status == "failed":
        return
    findings, gpus = children.check_device(options.timeout)
    yield from findings
    if options.launcher and gpus is not None:
        yield children.check_launcher(gpus, options.timeout)

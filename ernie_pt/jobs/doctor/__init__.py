"""Checks the install, the device, the launcher and the disk. Paddle may crash, so it runs in children."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ernie_pt.errors import InputError, did_you_mean, require_range
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.doctor import benchmark_file, children, host
from ernie_pt.jobs.doctor.finding import Finding
from ernie_pt.jobs.doctor.trial import Trial
from ernie_pt.model.config import PRESETS


@dataclass(kw_only=True)
class DoctorOptions:
    save_dir: Path = Path(".")
    """Check the disk on which this folder is, or would be."""
    launcher: bool = True
    """Start two processes under Paddle's launcher, on 127.0.0.1, and sum a tensor over them."""
    timeout: float = 300
    """Seconds after which a check counts as hung."""
    benchmark: bool = False
    """Also train with fused and with plain operators, compare the losses, and write the speeds to a file."""
    benchmark_file: Path = Path("ernie-pt-benchmark.json")
    """The file that --benchmark writes."""
    benchmark_model: str | None = None
    """The preset that it trains. Default: base on a GPU, and mini on a CPU."""
    benchmark_steps: int = 40
    """The steps of each of its runs."""
    threads: int | None = None
    """CPU threads of the checks and the benchmark. Default: all the cores."""

    def __post_init__(self) -> None:
        self.save_dir, self.benchmark_file = Path(self.save_dir), Path(self.benchmark_file)
        require_range(self, "timeout", low=0)
        require_range(self, "benchmark_steps", low=2, high=10_000)
        if self.benchmark_model is not None and self.benchmark_model not in PRESETS:
            hint = did_you_mean(self.benchmark_model, PRESETS, f"Choose one of {', '.join(PRESETS)}.")
            raise InputError(f"--benchmark_model {self.benchmark_model!r:.40} is not a preset. {hint}")
        if self.benchmark and (self.benchmark_file.is_dir() or not self.benchmark_file.parent.is_dir()):
            raise InputError(
                f"--benchmark_file {self.benchmark_file} must be a file in a folder that exists."
            )


@with_threads
def doctor(options: DoctorOptions | None = None) -> list[Finding]:
    """Run every check, and return the findings."""
    return list(examine(options or DoctorOptions()))


def examine(options: DoctorOptions) -> Iterator[Finding]:
    """Yield each finding as soon as it is known."""
    findings: list[Finding] = []
    trials: list[Trial] = []
    for finding in _checks(options, trials):
        findings.append(finding)
        yield finding
    if options.benchmark:  # after a failure too, when the file says the most
        benchmark_file.write(options.benchmark_file, findings, trials)
        yield Finding("benchmark", "ok", f"wrote {options.benchmark_file}, which you can send us")


def _checks(options: DoctorOptions, trials: list[Trial]) -> Iterator[Finding]:
    """Run the checks in order, and add the benchmark's runs to `trials`."""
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
    if options.benchmark and gpus is not None:
        # There are up to four runs, and each may take as long as a check.
        findings, found = children.check_training(
            options.benchmark_steps, options.benchmark_model, 4 * options.timeout
        )
        trials += found
        yield from findings

"""Check Paddle, the devices, the fused operators, the launcher and the disk, and say what to do."""

import json
import shutil
import signal
import sys
import textwrap
from dataclasses import asdict, dataclass

from ernie_pt.jobs.doctor import DoctorOptions, examine
from ernie_pt.jobs.doctor.finding import Finding


@dataclass(kw_only=True)
class Options(DoctorOptions):
    json: bool = False
    """Print one JSON document instead."""


def run(options: Options) -> None:
    # So that the launcher and its logs go then, too.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    findings = []
    for finding in examine(options):
        findings.append(finding)
        if not options.json:
            print(_lines(finding), flush=True)
    if options.json:
        print(json.dumps({"findings": list(map(asdict, findings))}))
    if any(finding.status == "failed" for finding in findings):
        sys.exit(1)


def _lines(finding: Finding) -> str:
    """Format a finding. The remedy is not wrapped, since it may be a command to copy."""
    head = f"{finding.status:<8}{finding.subject:<9} "
    indent, width = " " * len(head), max(shutil.get_terminal_size((110, 0)).columns, 60)
    text = textwrap.fill(
        head + finding.text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return f"{text}\n{indent}-> {finding.remedy}" if finding.remedy else text

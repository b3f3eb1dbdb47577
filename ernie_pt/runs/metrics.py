"""Reads and writes `metrics.jsonl`, a run's log."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from propeller_data.atomic import write_text

logger = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
Metrics = dict[str, Any]


def read_metrics(folder: Path) -> list[Metrics]:
    """Read the whole lines of a run's log. A kill may have cut the last one short."""
    path = folder / METRICS_FILE
    return list(filter(None, map(parse_record, path.read_bytes().splitlines() if path.exists() else [])))


def parse_record(line: bytes) -> Metrics | None:
    """Parse one line of the log, or return None if it is not one."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and type(record.get("step")) is int else None


def is_evaluation(record: Metrics) -> bool:
    """Tell whether a line has held-out scores. It follows its step's line of training, if there is one."""
    return "tokens" not in record


def lower_is_better(metric: str) -> bool:
    """Tell which way a held-out metric improves."""
    return metric.endswith("_loss")


class MetricsFile:
    """Appends to the log. Lines that a full disk refuses wait in memory, so that the run goes on."""

    def __init__(self, folder: Path, step: int) -> None:
        """Open the log, and drop the lines after `step`, which the run is about to write again."""
        kept = [record for record in read_metrics(folder) if step and record["step"] <= step]
        write_text(folder / METRICS_FILE, "".join(json.dumps(record) + "\n" for record in kept))
        self._file = (folder / METRICS_FILE).open("ab", buffering=0)
        self._unwritten, self._failing = bytearray(), False

    def write(self, record: Metrics) -> None:
        self._unwritten += json.dumps(record).encode() + b"\n"
        self._flush()

    def sync(self) -> None:
        self._flush(to_disk=True)

    def close(self) -> None:
        self._flush()
        self._file.close()

    def _flush(self, to_disk: bool = False) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: self._file.write(self._unwritten)]
            if to_disk:
                os.fsync(self._file.fileno())
            self._failing = False
        except OSError as error:
            if not self._failing:
                logger.warning(
                    "Cannot write %s (%s). Its lines wait in memory.", self._file.name, error.strerror
                )
            self._failing = True

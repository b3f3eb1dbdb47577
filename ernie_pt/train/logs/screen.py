"""Where a run's records go: `metrics.jsonl`, and the screen. No Paddle."""

import json
import logging
import os
import sys
import time
from pathlib import Path
from typing import Any, Protocol

from tqdm import tqdm

from propeller_data.atomic import write_text

logger = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
Metrics = dict[str, Any]


def read_metrics(folder: Path) -> list[Metrics]:
    """The whole lines; a kill may have cut the last one short."""
    path = folder / METRICS_FILE
    return list(filter(None, map(parse_record, path.read_bytes().splitlines() if path.exists() else [])))


def parse_record(line: bytes) -> Metrics | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and type(record.get("step")) is int else None


def is_evaluation(record: Metrics) -> bool:
    """Such a line follows the line of training, if any, of the same step."""
    return "tokens" not in record


class MetricsFile:
    """Lines that the disk refuses wait in memory, so that a disk which is full for a while ends nothing."""

    def __init__(self, folder: Path, step: int) -> None:
        """Drops the lines after `step`, which the run is about to write again."""
        kept = [record for record in read_metrics(folder) if record["step"] <= step]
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


class Display(Protocol):
    """What shows a run's progress: it is told of each step, and given each record."""

    def advance(self) -> None: ...

    def write(self, record: Metrics) -> None: ...

    def close(self) -> None: ...


class Screen:
    """A bar on a terminal, and plain lines elsewhere."""

    def __init__(self, step: int, last_step: int) -> None:
        self._first_step, self._last_step, self._began = step, last_step, time.monotonic()
        self._bar = tqdm(
            initial=step,
            total=last_step,
            disable=not sys.stderr.isatty(),
            dynamic_ncols=True,
            smoothing=0.02,
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total}{postfix}, {remaining} left",
        )

    def advance(self) -> None:
        self._bar.update()

    def write(self, record: Metrics) -> None:
        step = record["step"]
        if "tokens_per_s" not in record:
            scores = [f"{name[5:]} {value:.4f}" for name, value in record.items() if name.startswith("eval_")]
            with tqdm.external_write_mode(sys.stderr):
                logger.info("step %d held out: %s", step, ", ".join(scores))
            return
        parts = [f"loss {record['loss']:.4f}"] if "loss" in record else []
        parts += [f"lr {record['lr']:.2e}", f"{record['tokens_per_s']:,.0f} tokens/s"]
        if record["skipped_steps"]:
            parts.append(f"{record['skipped_steps']} skipped")
        if self._bar.disable:
            left = (time.monotonic() - self._began) / (step - self._first_step) * (self._last_step - step)
            logger.info(
                "step %d/%d: %s, %s left", step, self._last_step, ", ".join(parts), tqdm.format_interval(left)
            )
        else:
            self._bar.set_postfix_str(", ".join(parts))

    def close(self) -> None:
        self._bar.close()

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
Record = dict[str, Any]


def read_metrics(folder: Path) -> list[Record]:
    """The whole lines; a kill may have cut the last one short."""
    path, records = folder / METRICS_FILE, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and isinstance(record.get("step"), int):
            records.append(record)
    return records


def curves(record: Record) -> dict[str, float]:
    """A record's numbers, named for a board: `train/loss`, `eval/mlm_loss`."""
    return {
        f"eval/{name[5:]}" if name.startswith("eval_") else f"train/{name}": value
        for name, value in record.items()
        if name != "step" and isinstance(value, int | float)
    }


class Bookmark:
    """The last record that a board was given, kept in its folder from one start to the next."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "bookmark.json"
        try:
            stored = json.loads(self._path.read_bytes())
            self.name, self._place = str(stored["name"]), (int(stored["step"]), bool(stored["evaluated"]))
        except (OSError, ValueError, KeyError, TypeError):
            self.name, self._place = "", (0, True)

    @property
    def step(self) -> int:
        return self._place[0]

    def is_before(self, record: Record) -> bool:
        return self._place < _place(record)

    def move_to(self, record: Record) -> None:
        self._store(_place(record))

    def rewind(self, step: int) -> None:
        self._store(min(self._place, (step, True)))

    def restart(self, name: str) -> None:
        self.name = name
        self.rewind(0)

    def _store(self, place: tuple[int, bool]) -> None:
        self._place, scratch = place, self._path.with_suffix(".new")
        # Not synced, since it is written for every record.
        scratch.write_text(json.dumps({"name": self.name, "step": place[0], "evaluated": place[1]}), "utf-8")
        scratch.replace(self._path)


def _place(record: Record) -> tuple[int, bool]:
    """A step's evaluation follows its line of training."""
    return record["step"], "tokens" not in record


class MetricsFile:
    def __init__(self, folder: Path, step: int) -> None:
        """Drops the lines after `step`, which the run is about to write again."""
        kept = [record for record in read_metrics(folder) if record["step"] <= step]
        write_text(folder / METRICS_FILE, "".join(json.dumps(record) + "\n" for record in kept))
        self._file = (folder / METRICS_FILE).open("a", encoding="utf-8")

    def write(self, record: Record) -> None:
        print(json.dumps(record), file=self._file, flush=True)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class Display(Protocol):
    """What shows a run's progress: it is told of each step, and given each record."""

    def advance(self) -> None: ...

    def write(self, record: Record) -> None: ...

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

    def write(self, record: Record) -> None:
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

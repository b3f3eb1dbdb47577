"""Shows a run's progress on the screen."""

import logging
import sys
import time
from typing import Protocol

from tqdm import tqdm

from ernie_pt.runs.metrics import Metrics

logger = logging.getLogger(__name__)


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

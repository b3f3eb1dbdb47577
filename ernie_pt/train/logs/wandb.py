"""A run in Weights & Biases, with one id over all its starts."""

import os
import secrets
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.runs.metrics import Metrics
from ernie_pt.runs.record import read_run
from ernie_pt.train.logs.bookmark import CLOSE_SECONDS, Bookmark, scalars

FOLDER = "wandb"


class WandbRun:
    """Logs to one run.

    It cannot take a point back, so steps that a resume repeats keep their first values.
    """

    def __init__(self, save_dir: Path, project: str, step: int) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the client's telemetry too
        import wandb

        # The client would ask for a key on the terminal, under the progress bar.
        needs_key = wandb.setup().settings.mode == "online" and wandb.run is None
        if needs_key and not wandb.login(prompt=False, verify=False):
            raise InputError("no API key; run wandb login, or set WANDB_MODE=offline")
        self.bookmark = Bookmark(save_dir / FOLDER)
        if step == 0 or self.bookmark.name.rpartition("/")[0] != project:
            self.bookmark.restart(f"{project}/{secrets.token_hex(6)}")
        description = read_run(save_dir)
        *entity, project, run_id = self.bookmark.name.split("/")
        self._run = wandb.init(
            entity=entity[0] if entity else None,
            project=project,
            id=run_id,
            name=os.environ.get("WANDB_NAME") or save_dir.resolve().name,
            job_type=description["job"],
            config=description["options"],
            dir=save_dir,
            resume="allow",
            reinit="create_new",  # a user's script may have a run of its own
            settings=wandb.Settings(
                console="off", quiet=True, finish_timeout=CLOSE_SECONDS - 5, finish_timeout_raises=True
            ),
        )
        self._first_step = self._run.step  # the one after the server's last; offline, 0
        self._last: Metrics | None = None

    def write(self, records: list[Metrics]) -> None:
        for record in records:
            if record["step"] >= self._first_step:
                self._run.log(scalars(record), step=record["step"])
            self._last = record

    def close(self) -> None:
        self._run.finish()
        if self._last:  # no sooner, since a kill loses what the client has in its buffers
            self.bookmark.move_to(self._last)

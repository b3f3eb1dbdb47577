"""A run in Weights & Biases. No Paddle."""

import json
import secrets
from pathlib import Path

from ernie_pt.train.run_folder import RUN_FILE
from ernie_pt.train.sinks import Bookmark, Record, curves

FOLDER = "wandb"


class WandbRun:
    """It cannot take a point back, so the steps that a resumed run repeats are not sent again."""

    def __init__(self, save_dir: Path, project: str, step: int) -> None:
        import wandb

        (save_dir / FOLDER).mkdir(exist_ok=True)
        self._bookmark = Bookmark(save_dir / FOLDER)
        if step == 0 or not self._bookmark.name.startswith(f"{project}/"):
            self._bookmark.restart(f"{project}/{secrets.token_hex(6)}")
        self.lacks = self._bookmark.is_before
        description = json.loads((save_dir / RUN_FILE).read_text("utf-8"))
        entity, _, project = project.rpartition("/")
        self._run = wandb.init(
            entity=entity or None,
            project=project,
            id=self._bookmark.name.rpartition("/")[2],
            name=save_dir.resolve().name,
            job_type=description["job"],
            config=description["options"],
            dir=save_dir,
            resume="allow",
            reinit="create_new",  # a user's script may have a run of its own
            settings=wandb.Settings(console="off"),
        )
        self._run.define_metric("*", step_metric="step")

    def write(self, record: Record) -> None:
        self._run.log({"step": record["step"], **curves(record)})
        self._bookmark.move_to(record)

    def close(self) -> None:
        self._run.finish()

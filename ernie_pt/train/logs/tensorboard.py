"""TensorBoard's event files, one for each start of the run."""

import time
from pathlib import Path

from ernie_pt.runs.metrics import Metrics
from ernie_pt.train.logs.bookmark import Bookmark, scalars

FOLDER = "tensorboard"
_PREFIX = "events.out.tfevents"


class EventFile:
    """Writes one event file.

    tensorboardX's `SummaryWriter` blocks for ever once its thread meets an error.
    """

    def __init__(self, save_dir: Path, step: int) -> None:
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        self._event, folder = Event, save_dir.absolute() / FOLDER
        self.bookmark = Bookmark(folder)
        self.bookmark.rewind(step)
        # Readers take the files in the order of their names, and two starts may share a second.
        number = len(list(folder.glob(f"{_PREFIX}.*")))
        self._file = RecordWriter(str(folder / f"{_PREFIX}.{int(time.time())}.{number:05d}"))
        self._add(file_version="brain.Event:2")
        # Tells readers to forget what the earlier files have from that step on.
        self._add(step=self.bookmark.step + 1, session_log={"status": "START"})

    def write(self, records: list[Metrics]) -> None:
        for record in records:
            values = [{"tag": tag, "simple_value": value} for tag, value in scalars(record).items()]
            self._add(step=record["step"], summary={"value": values})
        self._file.flush()
        self.bookmark.move_to(records[-1])

    def close(self) -> None:
        self._file.close()

    def _add(self, **fields: object) -> None:
        self._file.write(self._event(wall_time=time.time(), **fields).SerializeToString())

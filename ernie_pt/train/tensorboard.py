"""TensorBoard's event files. No Paddle."""

import time
from pathlib import Path

from ernie_pt.train.sinks import Bookmark, Record, curves

FOLDER = "tensorboard"


class EventFile:
    """One for each start of the run. tensorboardX's own writer is not used: once its thread has met a full
    disk, it blocks for ever."""

    def __init__(self, save_dir: Path, step: int) -> None:
        from tensorboardX.proto import event_pb2
        from tensorboardX.record_writer import RecordWriter

        self._events, folder = event_pb2, save_dir.absolute() / FOLDER
        folder.mkdir(exist_ok=True)
        self._bookmark = Bookmark(folder)
        self._bookmark.rewind(step)
        self.lacks = self._bookmark.is_before
        # Readers take the files in the order of their names.
        number = len(list(folder.glob("events.out.tfevents.*")))
        self._file = RecordWriter(str(folder / f"events.out.tfevents.{int(time.time())}.{number:05d}"))
        self._add(file_version="brain.Event:2")
        # This tells readers to forget what earlier files have from that step on.
        self._add(step=self._bookmark.step + 1, session_log={"status": event_pb2.SessionLog.START})

    def write(self, record: Record) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in curves(record).items()]
        self._add(step=record["step"], summary={"value": values})
        self._bookmark.move_to(record)

    def close(self) -> None:
        self._file.close()

    def _add(self, **fields: object) -> None:
        self._file.write(self._events.Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()

"""The lines of a log that count, on disk, so that a long run takes no more memory than a short one."""

import marshal
from collections.abc import Iterable, Iterator
from typing import IO

from ernie_pt.runs.metrics import Metrics, is_evaluation

BLOCK_LINES = 1024


class KeptLines:
    """Only the later lines where the log goes back, as a resumed run's does. It can be read many times."""

    def __init__(self, records: Iterable[Metrics], file: IO[bytes]) -> None:
        """Keep the records in `file`, an empty temporary one."""
        self._file, self._ends = file, [0]
        self._newest: list[Metrics] = []
        for record in records:
            place = (record["step"], is_evaluation(record))
            while self._newest and (self._newest[-1]["step"], is_evaluation(self._newest[-1])) >= place:
                self._pop()
            self._push(record)

    def __iter__(self) -> Iterator[Metrics]:
        for number in range(len(self._ends) - 1):
            yield from self._block(number)
        yield from self._newest

    def _push(self, record: Metrics) -> None:
        self._newest.append(record)
        if len(self._newest) == 2 * BLOCK_LINES:
            self._file.seek(self._ends[-1])
            self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(self._newest[:BLOCK_LINES])))
            del self._newest[:BLOCK_LINES]

    def _pop(self) -> None:
        self._newest.pop()
        if not self._newest and len(self._ends) > 1:
            self._newest = self._block(len(self._ends) - 2)
            self._ends.pop()

    def _block(self, number: int) -> list[Metrics]:
        self._file.seek(self._ends[number])
        return marshal.loads(self._file.read(self._ends[number + 1] - self._ends[number]))

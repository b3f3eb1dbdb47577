"""A run's records by epoch, for a stage that logs every step."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

from ernie_pt.runs.metrics import Metrics


class EpochLog:
    """Each epoch's means, in which a step weighs as much as its tokens, and its held-out scores."""

    def __init__(self, steps_per_epoch: int, names: Iterable[str], records: Iterable[Metrics]) -> None:
        self.steps_per_epoch, self._names = steps_per_epoch, list(names)
        self.epochs: list[dict[str, float]] = []
        self._run_tokens = self._epoch_tokens = 0
        for record in records:
            self.add(record)

    def add(self, record: Metrics) -> None:
        epoch = (record["step"] - 1) // self.steps_per_epoch + 1
        if not self.epochs or self.epochs[-1]["epoch"] != epoch:
            self.epochs.append({"epoch": epoch, **dict.fromkeys(self._names, 0.0)})
            self._epoch_tokens = 0
        summary = self.epochs[-1]
        summary |= {name: value for name, value in record.items() if name.startswith("eval_")}
        tokens = record.get("tokens", self._run_tokens) - self._run_tokens
        self._run_tokens += tokens
        if tokens and all(name in record for name in self._names):  # a skipped step has no means
            self._epoch_tokens += tokens
            for name in self._names:
                summary[name] += (record[name] - summary[name]) * tokens / self._epoch_tokens


class EpochScreen:
    """Lines for each epoch and, on a terminal, a bar of epochs over a bar of the current one's steps."""

    def __init__(self, log: EpochLog, step: int, last_step: int) -> None:
        self._log, size = log, log.steps_per_epoch
        self._epochs = tqdm(initial=step // size, total=last_step // size, unit="epoch", disable=None)
        self._steps = tqdm(initial=step % size, total=size, unit="step", disable=None, leave=False)
        self._last_epoch = last_step // size

    def advance(self) -> None:
        self._steps.update()

    def write(self, record: Metrics) -> None:
        self._log.add(record)
        summary, is_test = self._log.epochs[-1], "tokens" not in record
        self._steps.set_description(f"epoch {summary['epoch']}, loss {summary['loss']:.5f}", refresh=False)
        if record["step"] % self._log.steps_per_epoch:
            return
        scores = [
            f"{name.removeprefix('eval_')} {value:.5f}"
            for name, value in summary.items()
            if name != "epoch" and name.startswith("eval_") == is_test
        ]
        if record.get("skipped_steps"):
            scores.append(f"{record['skipped_steps']} steps skipped so far, as not finite")
        # Not through logging, which a user's own script has seldom set up.
        heading = f"epoch {summary['epoch']}/{self._last_epoch} {'test' if is_test else 'train'}"
        tqdm.write(f"{heading}: {', '.join(scores)}", sys.stderr)
        if not is_test:
            self._epochs.update()
            self._steps.reset()

    def close(self) -> None:
        self._steps.close()
        self._epochs.close()

"""What a dry run expects of the real one."""

from dataclasses import dataclass

from ernie_pt.host.resources import in_bytes


@dataclass(frozen=True, kw_only=True)
class Estimate:
    parameters: int
    trained_parameters: int
    steps: int
    steps_done: int
    """By the run that is already in `save_dir`. `seconds` is for the rest."""
    tokens: int
    passes: float | None
    """Over the training data; None for a stream that does not know its size."""
    tokens_per_s: float
    seconds: float
    """With the evaluations and saves, and without the start-up."""
    memory_bytes: int
    """The peak resident memory of the largest training process."""
    loader_bytes: int
    """What its loader processes hold besides."""
    device_bytes: int | None
    """The peak on the fullest GPU."""
    largest_bsz: int | None = None
    """The largest --bsz that fits in memory with a margin; None if the data is too little to tell."""
    disk_bytes: int
    """The most that `save_dir` holds at one time."""
    free_disk_bytes: int

    def table(self) -> str:
        done = f", of which {self.steps_done:,} are done" if self.steps_done else ""
        memory = f"{in_bytes(self.memory_bytes)} a process"
        if self.loader_bytes:
            memory += f", and {in_bytes(self.loader_bytes)} for its loaders"
        room = "" if self.disk_bytes <= self.free_disk_bytes else "only "
        rows = {
            "parameters": f"{self.parameters:,}, of which {self.trained_parameters:,} train",
            "steps": f"{self.steps:,}{done}",
            "tokens": f"{self.tokens:,}",
            "passes": self.passes and f"{self.passes:,.{2 if self.passes > 0.1 else 4}f} over the data",
            "speed": f"{self.tokens_per_s:,.0f} tokens/s",
            "time": in_time(self.seconds) + (" more" if self.steps_done else ""),
            "memory": memory,
            "GPU memory": self.device_bytes and in_bytes(self.device_bytes),
            "batch": self.largest_bsz and f"up to about --bsz {self.largest_bsz} fits in memory",
            "disk": f"up to {in_bytes(self.disk_bytes)}, with {room}{in_bytes(self.free_disk_bytes)} free",
        }
        return "\n".join(f"{name:<12}{text}" for name, text in rows.items() if text)


def in_time(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} seconds"

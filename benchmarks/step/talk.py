"""How peers.py talks to a contender, which may run in another environment: one JSON document a line."""

import json
import os
import resource
import sys
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]


class CannotRun(Exception):
    """This machine cannot run the contender as it is named."""


def serve(prepare: Callable[[Message], Callable[[Message], Message]]) -> None:
    """Answer each message with a step. `prepare` takes the settings, and gives a function that times one."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    try:
        step = prepare(json.loads(sys.argv[1]))
    except (CannotRun, ImportError) as obstacle:
        print(json.dumps({"obstacle": str(obstacle)}), file=replies, flush=True)
        return
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(step(json.loads(line))), file=replies, flush=True)


def resident_peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

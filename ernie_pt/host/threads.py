"""`--threads`: one limit for Paddle, numpy's BLAS, the tokenizer and the processes that build shards."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

from ernie_pt.errors import require_range
from ernie_pt.host import cpu

Job = TypeVar("Job", bound=Callable[..., Any])


@contextmanager
def threads_of(options: object) -> Iterator[None]:
    """Compute on `options.threads` threads inside the block, if they are given. It never imports Paddle."""
    if (count := getattr(options, "threads", None)) is None:
        yield
        return
    require_range(options, "threads", low=1, high=cpu.MOST_THREADS)
    with ExitStack() as stack:
        stack.callback(_tell_paddle)
        stack.enter_context(cpu.limited_to(count))
        _tell_paddle()
        stack.enter_context(ThreadpoolController().select(internal_api="openblas").limit(limits=count))
        # The tokenizer sizes its pool once, at its first use. It reads the switch at every call.
        name, value = ("TOKENIZERS_PARALLELISM", "false") if count == 1 else ("RAYON_NUM_THREADS", str(count))
        stack.enter_context(_environment(name, value))
        yield


def with_threads(job: Job) -> Job:
    """Run a job on the threads that its `options` ask for. They come first, or by that name."""

    @wraps(job)
    def limited(*arguments: Any, **named: Any) -> Any:
        with threads_of(named.get("options", arguments[0] if arguments else None)):
            return job(*arguments, **named)

    return cast(Job, limited)


def _tell_paddle() -> None:
    """Pass a change on to a Paddle that is loaded. One that loads later asks when it builds a model."""
    if paddle := sys.modules.get("paddle"):
        paddle.base.core.set_num_threads(cpu.default_threads())


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before

"""Lets a check run in the middle of a forward pass, which then goes on as if it had not."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import paddle
from paddle.autograd import saved_tensors_hooks


@contextmanager
def pass_set_aside() -> Iterator[None]:
    """Pause mixed precision and recompute inside the block, and undo its draws of random numbers."""
    with ExitStack() as stack:
        stack.callback(paddle.set_rng_state, paddle.get_rng_state())
        stack.enter_context(paddle.amp.auto_cast(enable=False))
        # Recompute would take the check's tensors for its layer's. Paddle has no call that gives the hooks
        # in force, but the object that set them lives just as long as they are.
        for hooks in gc.get_referrers(saved_tensors_hooks):
            if type(hooks) is saved_tensors_hooks:
                hooks.__exit__()
                stack.callback(hooks.__enter__)
        yield

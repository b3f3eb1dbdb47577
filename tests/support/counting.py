"""Counts Paddle's operator calls."""

from collections import Counter
from contextlib import contextmanager

import paddle


@contextmanager
def counting_operators():
    """Paddle counts the calls outside the backward pass."""
    calls = Counter()
    paddle.set_flags({"FLAGS_low_precision_op_list": 1})
    paddle.base.core.clear_low_precision_op_list()
    try:
        yield calls
        for name, by_type in paddle.base.core.get_low_precision_op_list().items():
            calls[name] = sum(map(int, by_type.split(",")))
    finally:
        paddle.set_flags({"FLAGS_low_precision_op_list": 0})

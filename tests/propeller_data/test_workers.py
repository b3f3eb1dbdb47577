import itertools
import threading
from contextlib import closing

import psutil
import pytest

from propeller_data.workers import WorkerPool, map_in_order


def test_results_come_in_order_with_few_items_in_flight():
    numbers = itertools.count()
    with closing(map_in_order(str, numbers, 2)) as results:
        assert list(itertools.islice(results, 50)) == [str(number) for number in range(50)]
    assert next(numbers) < 60


@pytest.mark.parametrize("delay", [0.01, 0.03, 0.05])
def test_a_worker_that_is_killed_while_it_sends_large_results_is_reported(delay):
    before = set(psutil.Process().children())
    with closing(WorkerPool(bytes, 1, "worker", "Try again.")) as pool:
        pool.submit(1).result()
        (worker,) = set(psutil.Process().children()) - before
        threading.Timer(delay, worker.kill).start()
        with pytest.raises(ChildProcessError, match=f"{worker.pid} was ended by SIGKILL.* Try again"):
            while True:
                pool.submit(4_000_000).result(timeout=20)

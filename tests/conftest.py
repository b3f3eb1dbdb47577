import os
import sys
import tempfile
from importlib import import_module

import pytest
from hypothesis import settings

# Test processes share the cores, and OpenMP threads that share a core are very slow.
os.environ["OMP_NUM_THREADS"] = "1"
import_module("ernie_pt")  # reads that, before Paddle's import makes a 1 ambiguous
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Tests must not fill, or depend on, the user's cache.
    if "PYTEST_XDIST_WORKER" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="ernie-pt-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ["ERNIE_PT_CACHE"] = cache.name


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import paddle

        if not paddle.device.get_device().startswith("gpu"):
            pytest.skip("no CUDA device")


@pytest.fixture(params=["plain", "fused"])
def operators(request):
    """Runs a test with each set of operators."""
    from ernie_pt.kernels.operators import using
    from ernie_pt.kernels.selection import choose_operators

    chosen = choose_operators(request.param == "fused")
    assert bool(chosen.fused()) == (request.param == "fused")
    with using(chosen):
        yield request.param

import os
import tempfile

from hypothesis import settings

# Test processes share the cores, and OpenMP threads that share a core are very slow.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Tests must not fill, or depend on, the user's cache.
    if "PYTEST_XDIST_WORKER" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="ernie-pt-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ["ERNIE_PT_CACHE"] = cache.name

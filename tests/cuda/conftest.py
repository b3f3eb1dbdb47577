import pytest


@pytest.fixture
def gpu():
    """An Ampere card, with the stand-in kernels."""
    from tests.cuda.stand_ins import as_gpu

    with as_gpu():
        yield

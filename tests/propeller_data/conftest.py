import logging

import pytest

from tests.support.corpora import Text


@pytest.fixture(scope="session")
def prose(tmp_path_factory):
    """About 200,000 tokens in three shards: four lanes."""
    return Text.random(600).build(tmp_path_factory.mktemp("prose"), shards=3)


@pytest.fixture
def warnings(caplog, monkeypatch):
    """A function that gives the warnings so far, even if an earlier test has run the command line."""
    monkeypatch.setattr(logging.getLogger("propeller_data"), "propagate", True)
    return lambda: "\n".join(r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)

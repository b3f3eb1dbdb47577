"""Turns the text of shards into masked, paired training examples."""

from propeller_data import OLD_PATHS

__getattr__ = OLD_PATHS.names_of(__name__)

"""Trains a user's own layer."""

from ernie_pt.old_paths import OLD_PATHS

__getattr__ = OLD_PATHS.names_of(__name__)

"""Fine-tuning of a model on labelled files."""

from ernie_pt.old_paths import OLD_PATHS

__getattr__ = OLD_PATHS.names_of(__name__)

"""One module for each task type."""

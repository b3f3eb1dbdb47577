"""Labelled data: task files, readers, task types and batches."""

"""Labelled data: task files, readers, batches, predictions and scores. No Paddle."""

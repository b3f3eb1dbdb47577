"""Compression: from a fine-tuned model to a fast one for the same task."""

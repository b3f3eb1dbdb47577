"""Tunes a model on labelled files."""

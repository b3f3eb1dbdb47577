"""Reads the task heads of a fine-tuned model."""

from ernie_pt.model.formats.task_heads import read_heads

__all__ = ["read_heads"]

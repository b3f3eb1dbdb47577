"""Reads and writes the files that tokenizers are stored in."""

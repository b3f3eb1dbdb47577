"""Drops near copies of documents, and lines that recur across documents."""

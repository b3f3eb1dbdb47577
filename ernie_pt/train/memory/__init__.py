"""Measures how much memory a run needs, and how much it has."""

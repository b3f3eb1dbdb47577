"""Tasks and rows that a Python program gives in place of files."""

"""Finds the files of a corpus, and reads each layout into documents."""

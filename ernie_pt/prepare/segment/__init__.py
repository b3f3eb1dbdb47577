"""Splits text into sentences, and into the words and phrases that are masked whole."""

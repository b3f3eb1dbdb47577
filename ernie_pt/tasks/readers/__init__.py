"""One module for each layout of a labelled file."""

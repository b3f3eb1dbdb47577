"""Ends a run in good order: on a signal, a full disk or losses that are not finite."""

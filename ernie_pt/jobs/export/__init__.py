"""Writes a model for another tool."""

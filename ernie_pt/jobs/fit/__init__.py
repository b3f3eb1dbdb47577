"""Trains a user's own layer."""

"""Pretrains a model."""

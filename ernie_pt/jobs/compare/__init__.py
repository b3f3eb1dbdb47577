"""Compares models by how well they fine-tune."""

"""Turns bytes into lines and records. Knows no token, task or model."""

"""Objectives turn a batch into named loss sums."""

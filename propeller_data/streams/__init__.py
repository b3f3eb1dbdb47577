"""Resumable streams of batches, the same for any number of ranks and workers."""

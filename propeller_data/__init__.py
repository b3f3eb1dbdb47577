"""Shards in, numpy batches out. Imports neither Paddle nor `ernie_pt`."""

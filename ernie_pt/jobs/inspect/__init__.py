"""Shows what shards hold, and what a run trained on."""

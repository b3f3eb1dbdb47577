"""The shard format, and the sets of shards that a run reads."""

"""What the jobs that train on shards share."""

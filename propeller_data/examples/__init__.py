"""Turns the text of shards into masked, paired training examples."""

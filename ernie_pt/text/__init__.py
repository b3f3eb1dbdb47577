"""Tokenizers, corpus readers and the shard builder. No Paddle."""

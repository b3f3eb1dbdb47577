"""Turns a raw corpus into a vocabulary and shards."""

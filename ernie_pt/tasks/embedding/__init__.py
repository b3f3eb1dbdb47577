"""What embedding tasks need besides their type: passages to search, mined negatives, and spans of shards."""

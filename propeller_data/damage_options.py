"""What to do about a damaged shard."""

from dataclasses import dataclass


@dataclass(kw_only=True)
class DamageOptions:
    skip_damaged_shards: bool = False
    """Pass over what cannot be read instead of stopping, and name and count each such shard."""

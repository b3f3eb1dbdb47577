"""Whether a run fits in memory, and what to say when it does not."""

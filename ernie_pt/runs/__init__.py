"""A run's folder: its options, record, metrics and checkpoints."""

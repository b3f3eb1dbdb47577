"""Starting weights."""

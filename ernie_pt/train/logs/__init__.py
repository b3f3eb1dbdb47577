"""Shows a run's progress on the screen and on boards."""

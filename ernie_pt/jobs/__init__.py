"""Turns options into a run or a result. Each job has one function, and training jobs a `plan_run`."""

"""Scaling out on Ray: an engine's forests as actors, and the runs of an evaluation as tasks."""

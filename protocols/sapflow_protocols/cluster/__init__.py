"""Scaling out on Ray: the forests of a replay as actors, and the runs of an evaluation as tasks."""

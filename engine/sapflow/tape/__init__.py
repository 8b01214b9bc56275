"""Accepted events as numbers, and the only code that decides when they run."""

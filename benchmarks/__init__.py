"""Measurements. Each module prints its section of the manual, and `python -m benchmarks` runs them."""

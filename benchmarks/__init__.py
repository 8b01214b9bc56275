"""Measurements. Each module prints its section of docs/benchmarks.md; `python -m benchmarks` runs them."""

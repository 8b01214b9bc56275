"""The evaluation harness: protocols, baselines, mistake bounds and the report."""

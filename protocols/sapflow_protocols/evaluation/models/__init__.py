"""The models that the harness compares, each a `Predictor`."""

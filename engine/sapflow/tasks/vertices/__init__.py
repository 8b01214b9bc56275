"""The task of labelling vertices."""

"""Bytes to events and back: event logs, and users' graph, label and rating files."""

"""Applies each event to the state, and stores and restores that state."""

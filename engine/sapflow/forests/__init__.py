"""Spanning forests, their decomposition, Shazoo and D-propagation."""

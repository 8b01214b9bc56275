"""What answers and learns: the blend and its experts, boosted trees, their mixing, weights and schedule."""

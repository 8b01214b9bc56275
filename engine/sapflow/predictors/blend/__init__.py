"""The default vertex model: an online softmax over the committees, local counts and features."""

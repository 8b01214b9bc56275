"""Whether the latest rows, scores and labels are like those that the model in use learned from."""

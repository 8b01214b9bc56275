"""The two tasks, labels and signs: their events as steps, and the kernels that run those."""

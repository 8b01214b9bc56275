"""A fixed graph, all at once: labelling, diffusion, Laplacian solves, the kernel and risk bounds."""

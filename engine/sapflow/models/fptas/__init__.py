"""The solvers behind `edge_weights`."""

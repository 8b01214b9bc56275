"""Graph file formats. Each reader gives a table of edges and a table of vertices."""

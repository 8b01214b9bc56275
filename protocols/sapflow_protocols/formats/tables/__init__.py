"""From bytes to a table of cells, and from cells to names, numbers and times."""

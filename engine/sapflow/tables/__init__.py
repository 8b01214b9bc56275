"""Which column of a table is what, for files and data frames alike."""

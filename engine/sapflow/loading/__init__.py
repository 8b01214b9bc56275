"""Other libraries' graphs, arrays and tables, as the links, labels and features that an engine loads."""

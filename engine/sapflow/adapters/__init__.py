"""Other libraries' objects in, and other libraries' interfaces out."""

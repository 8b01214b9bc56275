"""The models that turn what is known into answers."""

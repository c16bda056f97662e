"""The commands that print records."""

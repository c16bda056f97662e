"""The commands that get output in."""

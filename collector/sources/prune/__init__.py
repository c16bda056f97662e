"""Removing old runs from watched folders: what lies there, what may still write to it, what goes, and how."""

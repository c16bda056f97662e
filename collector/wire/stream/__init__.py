"""Stream files: what the CANN runtime appends at each poll of a core's ring, some of it more than once.

A planner decides which spans of the file are new, and `decoder` parses those. In doubt a planner keeps, and says so.
"""

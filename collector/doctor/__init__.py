"""Explains silence, by following the output's path from CANN to the broker. It only looks, and changes nothing."""

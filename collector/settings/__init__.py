"""The configuration, and what a running daemon tells the commands beside it."""

"""Where a reader's records come from."""

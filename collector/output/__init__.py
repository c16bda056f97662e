"""Records as `tail` and `decode` print them."""

"""What the commands have in common: options, and ways to print."""

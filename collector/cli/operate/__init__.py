"""The commands for whoever runs the daemon."""

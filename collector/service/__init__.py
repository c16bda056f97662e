"""Setting the daemon up under systemd: what goes where, putting it there, and telling systemd."""

"""The daemon: it runs the sources, the store and the publisher, and answers to its operator and to systemd."""

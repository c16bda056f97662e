"""MQTT: the daemon's publisher and replay, and the one subscriber that every reading command uses."""

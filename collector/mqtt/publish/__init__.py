"""The daemon's side: the outbox, replay and the retained topics."""

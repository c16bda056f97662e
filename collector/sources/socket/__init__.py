"""Receives workspaces and ring blocks on a Unix socket. `collector.injob.protocol` has the sender's end."""

from collector.sources.socket.server import SocketSource

__all__ = ["SocketSource"]

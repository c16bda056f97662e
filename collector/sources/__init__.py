"""Where bytes come from: watched folders, polled workspaces and the socket."""

"""Ring workspaces, seen as snapshots or polled while the device writes."""

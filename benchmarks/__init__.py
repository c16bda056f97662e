"""Speed and memory, on simulated workloads. Run them with `make bench`; docs/performance.md gives the method."""

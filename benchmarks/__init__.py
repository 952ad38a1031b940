"""nearshot beside its baselines, on public data. docs/benchmarks.md gives the protocols."""

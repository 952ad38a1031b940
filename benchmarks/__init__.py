"""nearshot beside its peers, on public data. docs/benchmarks.md gives the protocols."""

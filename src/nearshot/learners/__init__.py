"""Models that learn from the examples in their context. One file for each."""

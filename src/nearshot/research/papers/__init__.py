"""Reproductions. A paper is its sizes, experiments, claims and figures; it defines no model."""

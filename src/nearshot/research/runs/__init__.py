"""Run files, and the sweeps of training runs that they describe."""

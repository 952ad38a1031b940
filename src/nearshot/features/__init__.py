"""From a table's columns to the matrix that a learner attends over."""

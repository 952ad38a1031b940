"""One file for each strategy, with all its constants."""

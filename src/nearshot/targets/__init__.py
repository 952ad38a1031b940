"""One file for each kind of target. Nothing else asks what kind a target is."""

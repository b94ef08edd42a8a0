"""CDFSNet: its estimator, its network, and the choice among its set-ups."""

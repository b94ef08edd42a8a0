"""Where workers run: this machine, a Ray cluster or the calling thread. Runs in the runner."""

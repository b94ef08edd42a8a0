"""The runner, and the executors that it feeds: local processes, Ray actors or its own process."""

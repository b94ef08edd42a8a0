"""The worker process, and the supervisor that watches it from the runner or a Ray actor."""

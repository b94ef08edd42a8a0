"""A study as it is sent to a new interpreter: packed by the runner, unpacked by a worker."""

"""Holds stored rows to what the user's own script would give. All of this runs in the runner.

Order: a worker's row against a process that has run nothing else.
Context: the row of a worker that is no copy of the user's process, against that process.
Time: a stored row against today's result.
"""

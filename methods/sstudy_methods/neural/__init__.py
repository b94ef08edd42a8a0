"""The trainer that all networks share: it fits a stack of independent networks at once.

`settings` and `regressor` load without torch. Import the other modules where they are used.
"""

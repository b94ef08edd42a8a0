"""The thesis' chapters 2 and 3."""

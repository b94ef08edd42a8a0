"""The thesis' chapter 6."""

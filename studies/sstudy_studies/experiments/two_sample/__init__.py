"""The thesis' chapter 4, and our own benchmark of two-sample tests."""

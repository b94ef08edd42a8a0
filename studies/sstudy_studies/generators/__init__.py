"""Synthetic data for the bundled studies, one module per family of methods."""

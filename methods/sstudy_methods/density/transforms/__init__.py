"""Transforms of the response, on which densities are easier to model."""

"""Summaries of a study's rows, with their Monte Carlo errors."""

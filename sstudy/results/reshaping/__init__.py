"""Results made from other results, which still know what was planned and what is missing."""

"""What a study is: its grid, seeds, stopping rule and code fingerprint. No store, no workers."""

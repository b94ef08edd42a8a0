"""All reading of users' code: what a study uses, and a digest of it that shows an edit."""

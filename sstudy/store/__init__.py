"""The only place with SQL: schema, claims, value encoding and retries, for four databases."""

"""Secrets from which the broker mints short-lived tokens. Those travel as any token does."""

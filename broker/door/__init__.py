"""The agent door. Kept empty: the lean client imports through it."""

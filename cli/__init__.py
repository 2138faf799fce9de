"""Argument parsing and presentation. Kept empty: the lean client imports through it."""

"""Giving a value itself to one child, which the broker starts and whose output is masked."""

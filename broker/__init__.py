"""The daemon that lends secrets. Kept empty: the lean client imports through it."""

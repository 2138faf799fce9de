"""The daemon that lends secrets. It imports nothing: the lean client imports through it."""

VERSION = "0.1.0"

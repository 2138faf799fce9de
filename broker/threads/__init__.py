"""Threads: the kernel lock, planned by the broker and put in place by the launcher."""

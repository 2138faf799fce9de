"""AWS keys: the child signs with a placeholder pair, and the broker checks that and signs again."""

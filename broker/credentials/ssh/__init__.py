"""SSH keys, lent through an agent socket that lists and signs, and does nothing else."""

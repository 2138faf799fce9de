"""What a vault accepts. The CLI checks these too, before it asks for anything else."""

MAX_VALUE_BYTES = 1 << 20
MIN_PASSPHRASE = 8

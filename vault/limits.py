"""What a vault accepts. The CLI checks these too, before it asks for anything else."""

MAX_VALUE_BYTES = 1 << 20
MAX_PASSPHRASES = 20  # A proof tries each, and each takes a moment.
MIN_PASSPHRASE = 8

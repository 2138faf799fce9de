"""What the broker tells a caller when it will not, or cannot. No message ever holds a value."""

FAILED = 125
REFUSED = 126
NOT_FOUND = 127


class BrokerError(Exception):
    """fb could not do it."""

    exit_status = FAILED


class Refusal(BrokerError):
    """fb would not do it. The message says what was refused, and what a person can do about it."""

    exit_status = REFUSED

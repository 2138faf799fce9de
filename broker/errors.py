"""What the broker tells a caller when it will not, or cannot. No message ever holds a value."""

import os

FAILED = 125
REFUSED = 126
NOT_FOUND = 127


class BrokerError(Exception):
    """fb could not do it."""

    exit_status = FAILED


class Refusal(BrokerError):
    """fb would not do it. The message says what was refused, and what a person can do about it."""

    exit_status = REFUSED


def tell(line: str, stderr: int = 2) -> None:
    """Never on stdout, which may be a protocol's, as an MCP server's is."""
    from broker.policy.text import printable

    try:  # noqa: SIM105
        os.write(stderr, f"fb: {printable(line)}\n".encode())
    except OSError:
        pass  # Nobody reads it. That must neither stop the command nor change its status.

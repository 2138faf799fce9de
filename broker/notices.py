"""Telling the person at the terminal something on the way. The lean client imports this."""

import os


def tell(line: str, stderr: int = 2) -> None:
    """Never on stdout, which may be a protocol's, as an MCP server's is."""
    from broker.policy.text import printable

    try:  # noqa: SIM105
        os.write(stderr, f"fb: {printable(line)}\n".encode())
    except OSError:
        pass  # Nobody reads it. That must neither stop the command nor change its status.

"""Keeping the broker's own proxy off the console's port.

The proxy is a thread's only way out, and it dials whatever a secret is bound to. So a connection that this
very process made is dropped unread, whichever name, binding or redirect led to it.
"""

import asyncio
import os
import socket
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class OtherProcessesOnly(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not (self.client and self.server) or is_own_connection(self.client[1], self.server[1]):
            transport.abort()


def is_own_connection(from_port: int, to_port: Any) -> bool:
    return any(_ports(int(name)) == (from_port, to_port) for name in os.listdir("/dev/fd"))


def _ports(descriptor: int) -> tuple[int, int] | None:
    try:
        borrowed = socket.socket(fileno=descriptor)
    except OSError:
        return None
    try:
        is_ip = borrowed.family in (socket.AF_INET, socket.AF_INET6)
        return (borrowed.getsockname()[1], borrowed.getpeername()[1]) if is_ip else None
    except OSError:
        return None
    finally:
        borrowed.detach()

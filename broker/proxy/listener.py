"""The proxy's port on loopback."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from broker.channel import Accepted
from broker.proxy.session import Entrance, Session
from broker.services import Services


def bind(port_file: Path) -> socket.socket:
    """The port of the last run if it is free, because commands that still run were given that one."""
    try:
        return socket.create_server(("127.0.0.1", int(port_file.read_text())))
    except (OSError, ValueError, OverflowError):
        listener = socket.create_server(("127.0.0.1", 0))
    with suppress(OSError):
        port_file.write_text(str(listener.getsockname()[1]))
    return listener


class Proxy:
    def __init__(self, current_services: Callable[[], Services]) -> None:
        self._current_services = current_services
        self._sessions: set[Session] = set()

    async def listen(self, listener: socket.socket, entrance: Entrance) -> asyncio.Server:
        serve = partial(self._serve, entrance)
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: Accepted(serve), sock=listener, backlog=4096)

    async def wait_for_lull(self, seconds: float) -> None:
        """Return when no request or tunnel is under way, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(session.busy for session in self._sessions):  # noqa: ASYNC110
                    await asyncio.sleep(0.002)

    async def _serve(self, entrance: Entrance, channel: Accepted) -> None:
        session = Session(channel, self._current_services, entrance)
        self._sessions.add(session)
        try:
            await session.serve()
        finally:
            self._sessions.discard(session)

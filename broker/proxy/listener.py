"""The proxy's port on loopback."""

import asyncio
import socket
import sys
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from broker.channel import Accepted
from broker.errors import BrokerError
from broker.proxy.replies import CLOSE, error_reply
from broker.proxy.session import Entrance, Session
from broker.services import Services
from broker.specialising import with_own_bytecode

MAX_CONNECTIONS = 4096  # Each may take a second descriptor, for its server.
_ALWAYS_PER_LISTENER = 128  # even past that limit, so that one thread's flood leaves the others served


def bind(port_file: Path) -> socket.socket:
    """The port of the last run if it is free, because commands that still run were given that one."""
    try:
        return socket.create_server(("127.0.0.1", int(port_file.read_text())))
    except (OSError, ValueError, OverflowError):
        listener = socket.create_server(("127.0.0.1", 0))
    with suppress(OSError):
        port_file.write_text(str(listener.getsockname()[1]))
    return listener


def _stop_pacing(listener: socket.socket) -> None:
    """Loopback has no congestion. Where BBR is the default, its timers cost a download an eighth."""
    if sys.platform == "linux":
        with suppress(OSError):  # Not every listener is TCP.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")


@with_own_bytecode
class _Counted(Accepted):
    """It counts until its descriptor is closed, which a caller that does not read can put off."""

    count: Callable[[int], None]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.count(1)
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.count(-1)
        super().connection_lost(error)


class Proxy:
    def __init__(self, current_services: Callable[[], Services]) -> None:
        self._current_services = current_services
        self._sessions: WeakSet[Session] = WeakSet()
        self._open: Counter[Entrance] = Counter()

    async def listen(self, listener: socket.socket, entrance: Entrance) -> asyncio.Server:
        _stop_pacing(listener)
        loop = asyncio.get_running_loop()
        return await loop.create_server(partial(self._accept, entrance), sock=listener, backlog=4096)

    async def wait_for_lull(self, seconds: float) -> None:
        """Return when no request or tunnel is under way, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(session.busy for session in self._sessions):  # noqa: ASYNC110
                    await asyncio.sleep(0.002)

    def _accept(self, entrance: Entrance) -> Accepted:
        if self._open[entrance] >= _ALWAYS_PER_LISTENER and self._open.total() >= MAX_CONNECTIONS:
            return Accepted(partial(_turn_away, entrance))
        channel = _Counted(partial(self._serve, entrance))
        channel.count = partial(self._count, entrance)
        return channel

    def _count(self, entrance: Entrance, change: int) -> None:
        self._open[entrance] += change
        if not self._open[entrance]:
            del self._open[entrance]

    def _serve(self, entrance: Entrance, channel: Accepted) -> Coroutine[Any, Any, None]:
        session = Session(channel, self._current_services, entrance)
        self._sessions.add(session)
        return session.serve()


async def _turn_away(entrance: Entrance, channel: Accepted) -> None:
    if entrance.dialled:  # It may not speak HTTP.
        channel.reset()
        return
    error = BrokerError(f"{MAX_CONNECTIONS} connections are open, which is the limit; close some first")
    with suppress(ConnectionError):
        channel.write(error_reply(error, CLOSE))

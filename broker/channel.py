"""A socket that a coroutine reads and writes, with back-pressure both ways.

asyncio's own streams copy every byte twice more, and hide a lost connection until the next read.
"""

import asyncio
import socket
import ssl
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

_READ_AHEAD = 256 * 1024
_HANDSHAKE_SECONDS = 30
# What is still unsent when this runs out is dropped, so it must outlast a slow reader.
_SHUTDOWN_SECONDS = 600


class Channel(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._received: list[bytes] = []
        self._received_bytes = 0
        self._readable: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._encrypted = False
        self.ended = False  # the peer will send no more
        self.was_reset = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received.append(data)
        self._received_bytes += len(data)
        if self._readable is not None:
            self._wake_reader()
        elif self._received_bytes > _READ_AHEAD:
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        self.ended = True
        self._wake_reader()
        return not self._encrypted  # Only plain TCP can stay half open.

    def connection_lost(self, error: Exception | None) -> None:
        self.was_reset = error is not None and not self.ended
        self.ended = True
        self._wake_reader()
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    @property
    def is_quiet(self) -> bool:
        return not (self._received or self.ended)

    @property
    def is_backed_up(self) -> bool:
        return not self._writable.is_set()

    async def read(self) -> bytes:
        """Whatever has arrived, or b"" at the end."""
        if not (self._received or self.ended):
            self._readable = self._loop.create_future()
            await self._readable
        data = b"".join(self._received)
        self._received.clear()
        size, self._received_bytes = self._received_bytes, 0
        if size > _READ_AHEAD and not self.ended:
            self.transport.resume_reading()
        return data

    def unread(self, data: bytes) -> None:
        self._received.insert(0, data)

    def write(self, data: bytes) -> None:
        if self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(data)

    async def drain(self) -> None:
        await self._writable.wait()

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """As the client if `server_name` is given, else as the server."""
        self._encrypted = True
        secured = await self._loop.start_tls(
            self.transport,
            self,
            context,
            server_side=server_name is None,
            server_hostname=server_name,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS,
            ssl_shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        self.transport = cast(asyncio.Transport, secured)

    async def discard_input(self) -> None:
        """Closing with input unread resets the connection, which can destroy a reply on its way."""
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                while await asyncio.wait_for(self.read(), 1):
                    pass

    def close(self) -> None:
        self.transport.close()

    def abort(self) -> None:
        self.transport.abort()

    def reset(self) -> None:
        """End the connection in a way that the peer cannot take for a proper end."""
        if not self.transport.is_closing():
            linger_for_no_time = struct.pack("ii", 1, 0)
            raw = self.transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger_for_no_time)
        self.abort()

    def _wake_reader(self) -> None:
        waiter, self._readable = self._readable, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)


class Accepted(Channel):
    """A caller's connection. One task serves it, and is cancelled when the caller goes."""

    def __init__(self, serve: Callable[["Accepted"], Coroutine[Any, Any, None]]) -> None:
        super().__init__()
        self._serve = serve

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.task = self._loop.create_task(self._serve(self))
        self.task.add_done_callback(lambda _: self.close())

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.task.cancel()

    def hang_up(self) -> None:
        self.task.cancel()
        self.abort()

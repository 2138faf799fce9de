"""A socket that a coroutine reads and writes, with back-pressure both ways.

asyncio's own streams copy every byte twice more, and hide a lost connection until the next read.
"""

import asyncio
import os
import socket
import ssl
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, cast

from broker.crowd import SMALLEST_READ, crowd_of
from broker.log import log
from broker.tls import Tls

_READ_AHEAD = SMALLEST_READ
_HANDSHAKE_SECONDS = 30
_GRACE_SECONDS = 5
_FLUSH_SECONDS = 120


class Channel(asyncio.BufferedProtocol):
    transport: asyncio.Transport
    _send: Callable[[bytes], None]  # through every layer of TLS

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._crowd = crowd_of(self._loop)
        self._received = b""
        self._held = b""  # Written, and waiting for a burst. Whatever else acts on the socket sends it first.
        self._readable: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._writes = 0
        self._layers: list[Tls] = []  # outermost first; two when a company proxy speaks TLS itself
        self.is_backed_up = False
        self.ended = False  # the peer will send no more
        self.was_reset = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._send = partial(_write_to, self.transport)
        self._crowd.count(1)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._crowd.offered

    def buffer_updated(self, nbytes: int) -> None:
        data: bytes | memoryview = self._crowd.buffer[:nbytes]
        try:
            for layer in self._layers:
                data = layer.decrypt(data)
                if layer.peer_closed:
                    self.ended = True
        except OSError:
            self.was_reset = True
            self.abort()
            return
        self._received += data
        if len(self._received) >= _READ_AHEAD:
            self._stop_reading()
        if data or self.ended:
            self._wake_reader()

    def eof_received(self) -> bool:
        self._send_held()
        self.ended = True
        self._wake_reader()
        return not self._layers  # Under TLS this is a peer that left. Plain TCP may be merely half closed.

    def connection_lost(self, error: Exception | None) -> None:
        self._crowd.count(-1)
        if error is not None:
            self._salvage()
            self.was_reset |= not self.ended
        self.ended = True
        self._wake_reader()
        self.resume_writing()

    def pause_writing(self) -> None:
        self.is_backed_up = True
        self._writable.clear()

    def resume_writing(self) -> None:
        self.is_backed_up = False
        self._writable.set()

    @property
    def is_quiet(self) -> bool:
        return not (self._received or self.ended)

    def arrival(self) -> "asyncio.Future[None] | None":
        """What to wait for before `take`, if anything."""
        if self._received or self.ended:
            return None
        self._readable = self._loop.create_future()
        return self._readable

    def take(self) -> bytes:
        """What has arrived, or b"" at the end."""
        data, self._received = self._received, b""
        if len(data) >= _READ_AHEAD and not self.transport.is_closing():
            self.transport.resume_reading()
        return data

    async def read(self) -> bytes:
        if arrival := self.arrival():
            await arrival
        return self.take()

    def unread(self, data: bytes) -> None:
        self._received = data + self._received
        # Else a reader that puts most of it back each time would let more in than it ever uses.
        if len(self._received) >= _READ_AHEAD:
            self._stop_reading()

    def write(self, data: bytes) -> None:
        if self._held:
            self._send_held()
            self._send(data)
        elif len(data) > self._crowd.largest_held_write or self.transport.is_closing():
            self._send(data)
        else:
            self._held = data
            self._crowd.join_burst(self._send_held)
        self._writes += 1

    async def drain(self) -> None:
        await self._writable.wait()

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """As the client if `server_name` is given, else as the server. Unread bytes count as handshake."""
        self._send_held()
        layer = Tls(context, server_name, self._send)
        data = b""
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            while True:
                data = layer.decrypt(data)
                if layer.established:
                    break
                if not (data := await self.read()):
                    raise ConnectionResetError
        self._layers.append(layer)
        self._send = layer.write
        if data:
            self.unread(data)
        self.ended |= layer.peer_closed

    async def discard_input(self) -> None:
        """Closing with input unread resets the connection, which can destroy a reply on its way."""
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                while await asyncio.wait_for(self.read(), 1):
                    pass

    def close(self) -> None:
        self._send_held()
        with suppress(OSError):
            if self._layers:
                self._layers[-1].say_goodbye()
        self.transport.close()
        self._limit_flush()

    def _limit_flush(self, unsent_before: int | None = None) -> None:
        """A server that has stopped reading would keep a closed connection's descriptor for ever."""
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.abort()
        elif unsent:
            self._loop.call_later(_FLUSH_SECONDS, self._limit_flush, unsent)

    def end_output(self) -> None:
        """Say that nothing more will be sent. Only plain TCP can go on reading after that."""
        self._send_held()
        if self._layers or self.transport.is_closing():
            self.close()
        else:
            self.transport.write_eof()

    def abort(self) -> None:
        self._send_held()
        self.transport.abort()

    def reset(self) -> None:
        """End the connection in a way that the peer cannot take for a proper end."""
        if not self.transport.is_closing():
            linger_for_no_time = struct.pack("ii", 1, 0)
            raw = self.transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger_for_no_time)
        self.abort()

    def _send_held(self) -> None:
        held, self._held = self._held, b""
        try:
            if held:
                self._send(held)
        except Exception as error:  # Its own task learns of that, and the rest of the burst goes on.
            if not isinstance(error, OSError):
                log.error("a write failed", exc_info=error)
            if not self.transport.is_closing():
                self.was_reset = True
                self.transport.abort()

    def _stop_reading(self) -> None:
        if not self.transport.is_closing():
            self.transport.pause_reading()

    def _salvage(self) -> None:
        """A server that refuses an upload often answers and hangs up. The answer outlives our write."""
        raw = self.transport.get_extra_info("socket")
        with suppress(OSError, ValueError):
            while raw and (size := os.readv(raw.fileno(), [self._crowd.buffer])):
                self.buffer_updated(size)

    def _wake_reader(self) -> None:
        waiter, self._readable = self._readable, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)


def _write_to(transport: asyncio.Transport, data: bytes) -> None:
    if transport.is_closing():
        raise ConnectionResetError
    transport.write(data)


class Accepted(Channel):
    """A caller's connection. One task serves it, and is cancelled when the caller goes."""

    def __init__(self, serve: Callable[["Accepted"], Coroutine[Any, Any, None]]) -> None:
        super().__init__()
        self._serve = serve
        # It only carries on what the caller sends, so it may finish that after the caller has exited.
        self.lingers = False
        self.was_cut = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.task = self._loop.create_task(self._serve(self))
        self.task.add_done_callback(lambda _: self.close())

    def eof_received(self) -> bool:
        if half_closed := super().eof_received():
            self._start_grace()
        return half_closed

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.task.cancel()

    def hang_up(self) -> None:
        self.was_cut = True
        self.task.cancel()
        self.abort()

    def _limit_flush(self, unsent_before: int | None = None) -> None:
        """A caller may pause for as long as it likes, as `curl | less` does."""

    def _start_grace(self) -> None:
        """Only a write tells a caller that left from one that still listens. Without one, it has left."""
        self._loop.call_later(_GRACE_SECONDS, self._end_grace, self._writes)

    def _end_grace(self, writes_before: int) -> None:
        if self.task.done():
            return
        if self.lingers or self.is_backed_up or self._writes > writes_before:
            self._start_grace()
        else:
            self.task.cancel()

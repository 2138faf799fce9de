"""Relaying raw bytes both ways: tunnels, and WebSockets once they have switched."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from websockets.exceptions import WebSocketException
from websockets.frames import CTRL_OPCODES, Frame
from websockets.streams import StreamReader

from broker.channel import Accepted, Channel
from broker.scrub.scrubber import Mask, Scrubber

MAX_FRAME_BYTES = 64 << 20


class FrameScrubber:
    """Scrubs a server's WebSocket messages, also where a value spans fragments."""

    def __init__(self, mask: Mask) -> None:
        self._messages, self._controls = Scrubber(mask), Scrubber(mask)
        self._input = StreamReader()
        self._start_frame()

    @property
    def count(self) -> int:
        return self._messages.count + self._controls.count

    def feed(self, data: bytes) -> bytes:
        self._input.feed_data(data)
        output: list[bytes] = []
        while True:
            try:
                next(self._parsing)
                return b"".join(output)
            except StopIteration as parsed:
                frame = parsed.value
            except WebSocketException:
                raise ConnectionAbortedError from None
            scrubber = self._controls if frame.opcode in CTRL_OPCODES else self._messages
            frame.data = scrubber.feed(bytes(frame.data), frame.fin)
            output.append(frame.serialize(mask=False))
            self._start_frame()

    def _start_frame(self) -> None:
        self._parsing = Frame.parse(self._input.read_exact, mask=False, max_size=MAX_FRAME_BYTES)


async def splice(client: Accepted, server: Channel, inspect: Callable[[bytes], bytes] | None = None) -> None:
    """Relay until both sides are done. `inspect` sees what the server sends."""
    upward = asyncio.create_task(_pump(client, server, None))
    try:
        await _pump(server, client, inspect)
        await upward
    except asyncio.CancelledError:
        upward.cancel()
        if client.was_cut:
            server.reset()
        elif client.ended and not client.was_reset:
            # The client sent its last bytes and left; they still belong to the server.
            with suppress(ConnectionError):
                while rest := client.take():
                    server.write(rest)
        raise
    finally:
        server.close()


async def _pump(source: Channel, sink: Channel, inspect: Callable[[bytes], bytes] | None) -> None:
    try:
        while data := await source.read():
            sink.write(inspect(data) if inspect else data)
            await sink.drain()
        if source.was_reset:
            sink.reset()
        else:
            sink.end_output()
    except ConnectionError:
        source.abort()
        sink.close()

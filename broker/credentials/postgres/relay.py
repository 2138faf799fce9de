"""Relaying a session. Each packet is passed on as it arrives: waking a task would double a query's cost."""

import asyncio
from collections.abc import Callable

from broker.channel import Channel


async def relay(client: Channel, server: Channel, inspect: Callable[[bytes], bytes]) -> None:
    """Until either side ends. `inspect` sees what the server sends."""
    ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    upward, downward = _Direction(client, server, bytes, ended), _Direction(server, client, inspect, ended)
    upward.opposite, downward.opposite = downward, upward
    for direction in (upward, downward):
        direction.start()
    await ended


class _Direction(asyncio.BufferedProtocol):
    """Stands between a socket and its channel, which still decrypts, and stops reading when it is full."""

    opposite: "_Direction"

    def __init__(
        self, source: Channel, sink: Channel, inspect: Callable[[bytes], bytes], ended: "asyncio.Future[None]"
    ) -> None:
        self._source = source
        self._sink = sink
        self._inspect = inspect
        self._ended = ended

    def start(self) -> None:
        if not self._source.transport.is_closing():
            self._source.transport.set_protocol(self)
        self.pass_on()

    def pass_on(self) -> None:
        source, sink, ended = self._source, self._sink, self._ended
        try:
            while not (source.is_quiet or sink.is_backed_up or ended.done()):
                if data := source.take():
                    sink.write(self._inspect(data))
                else:
                    ended.set_result(None)
        except ConnectionError:
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._source.get_buffer(sizehint)

    def buffer_updated(self, nbytes: int) -> None:
        self._source.buffer_updated(nbytes)
        self.pass_on()

    def eof_received(self) -> bool:
        stays_open = self._source.eof_received()
        self.pass_on()
        return stays_open

    def connection_lost(self, error: Exception | None) -> None:
        self._source.connection_lost(error)
        self.pass_on()
        self.opposite.pass_on()

    def pause_writing(self) -> None:
        self._source.pause_writing()

    def resume_writing(self) -> None:
        self._source.resume_writing()
        self.opposite.pass_on()

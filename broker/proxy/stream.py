"""HTTP messages arriving on a channel."""

import hashlib
from collections.abc import AsyncIterator
from tempfile import SpooledTemporaryFile
from typing import IO, Generic

from broker.channel import Accepted, Channel
from broker.hosts import Origin
from broker.proxy.framing import M, Reader, RequestReader
from broker.proxy.messages import Request
from broker.specialising import with_own_bytecode

_SPOOL_IN_MEMORY = 1 << 20
_SPOOL_PIECE = 256 * 1024


class Ended(ConnectionError):
    """The peer stopped sending."""


class Stream(Generic[M]):
    def __init__(self, channel: Channel, reader: Reader[M]) -> None:
        self.channel = channel
        self.reader = reader

    async def next_message(self) -> M:
        reader = self.reader
        while not reader.messages:
            if not reader.error and (arrival := self.channel.arrival()):
                await arrival
            self._parse()
        return reader.messages.popleft()

    async def fill(self) -> None:
        """Read and parse once more."""
        if not self.reader.error and (arrival := self.channel.arrival()):
            await arrival
        self._parse()

    def _parse(self) -> None:
        if self.reader.error:
            raise self.reader.error
        data = self.channel.take()
        if not data:
            raise Ended
        self.reader.feed(data)


@with_own_bytecode
class Client(Stream[Request]):
    channel: Accepted

    def __init__(self, channel: Accepted) -> None:
        super().__init__(channel, RequestReader())

    async def pieces_of(self, request: Request) -> AsyncIterator[bytes]:
        while request.pieces or not request.complete:
            if request.pieces:
                yield request.take()
            else:
                await self.fill()


class Incoming:
    """A client's request on its way through, with its body still to come."""

    __slots__ = ("_client", "_digest", "_spool", "body", "continued", "origin", "request", "signed")

    def __init__(self, client: Client, origin: Origin, request: Request) -> None:
        self._client = client
        self._spool: IO[bytes] | None = None
        self.origin = origin
        self.request = request
        self.body: AsyncIterator[bytes] | None = None  # what to send, if not the client's bytes as they come
        self.continued = False
        self.signed = False  # A request has one signature, however many loans know its placeholder.

    def pieces(self) -> AsyncIterator[bytes]:
        return self._client.pieces_of(self.request)

    async def sha256(self) -> bytes:
        """Of the whole body, in hex. The body is still forwarded."""
        await self._take_in()
        return self._digest

    async def peek(self, size: int) -> bytes:
        """The start of the body, once all of it is here. The body is still forwarded."""
        spool = await self._take_in()
        spool.seek(0)
        return spool.read(size)

    async def _take_in(self) -> IO[bytes]:
        """Once, and in bounded memory."""
        if self._spool:
            return self._spool
        if not self.request.complete and self.request.fields.get(b"expect", b"").lower() == b"100-continue":
            self._client.channel.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.continued = True
        # This may reach the disk, which is safe: a client's body holds no value.
        spool = self._spool = SpooledTemporaryFile(_SPOOL_IN_MEMORY)  # noqa: SIM115
        digest = hashlib.sha256()
        async for piece in self.pieces():
            digest.update(piece)
            spool.write(piece)
        self._digest = digest.hexdigest().encode()
        if spool.tell() <= _SPOOL_PIECE:
            spool.seek(0)
            self.request.pieces.append(spool.read())
        else:
            self.body = _replay(spool)
        return spool

    def close(self) -> None:
        if self._spool:
            self._spool.close()


async def _replay(spool: IO[bytes]) -> AsyncIterator[bytes]:
    spool.seek(0)
    while piece := spool.read(_SPOOL_PIECE):
        yield piece

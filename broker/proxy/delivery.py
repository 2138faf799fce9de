"""Passing one response to the client, scrubbed, as it arrives."""

from collections.abc import Callable

from broker.channel import Channel
from broker.proxy.framing import Malformed
from broker.proxy.messages import Response, frame_body, header_block
from broker.proxy.stream import Ended, Stream
from broker.scrub.scrubber import Mask, Scrubber

_MAX_WHOLE_BYTES = 1 << 20


class Delivery:
    """Every byte of a response reaches the client through `send`, so none can miss the scrubber."""

    __slots__ = ("_client", "_scrubber", "_server", "decoded_scrubs", "response", "started")

    def __init__(
        self, client: Channel, server: Stream[Response], response: Response, mask: Mask | None
    ) -> None:
        self._client = client
        self._server = server
        self._scrubber = Scrubber(mask) if mask else None
        self.response = response
        self.started = False
        self.decoded_scrubs = 0

    @property
    def scrubs(self) -> int:
        return self.decoded_scrubs + (self._scrubber.count if self._scrubber else 0)

    async def relay(self) -> None:
        response = self.response
        while not response.complete:
            await self.send_part(response.take())
            await self.fill()
        self.send(response.take() if response.has_body else b"", last=True)

    async def fill(self) -> None:
        await _fill(self._server, self.response)

    async def relay_rewritten(self, rewrite: Callable[[bytes], bytes]) -> None:
        response = self.response
        body = rewrite(await read_whole(self._server, response))
        response.chunked = False
        response.remove_header(b"transfer-encoding")
        response.set_header(b"Content-Length", b"%d" % len(body))
        self.send(body, last=True)

    async def send_part(self, piece: bytes) -> None:
        self.send(piece, last=False)
        if self._client.is_backed_up:
            await self._client.drain()

    def send(self, piece: bytes, last: bool) -> None:
        response, scrubber = self.response, self._scrubber
        head = b"" if self.started else response.head()
        trailers = header_block(response.trailers) if last and response.chunked else None
        if scrubber:
            head = head and scrubber.feed(head, True)
            piece = scrubber.feed(piece, last)
            trailers = trailers and scrubber.feed(trailers, True)
        self.started = True
        if wire := head + frame_body(response, piece, trailers):
            self._client.write(wire)


async def read_whole(server: Stream[Response], response: Response) -> bytes:
    while not response.complete:
        if sum(map(len, response.pieces)) > _MAX_WHOLE_BYTES:
            raise Malformed(f"it is larger than the limit of {_MAX_WHOLE_BYTES >> 20} MiB")
        await _fill(server, response)
    return response.take()


async def _fill(server: Stream[Response], response: Response) -> None:
    try:
        await server.fill()
    except Ended:
        if server.channel.was_reset or not response.ends_with_connection:
            raise
        response.complete = True

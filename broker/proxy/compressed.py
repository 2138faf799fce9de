"""Scrubbing a compressed response while leaving a clean one exactly as the server sent it.

A value can only be taken out by compressing again, and that must be known before the bytes go. So the
body is held while it is searched:

    it ends clean                     it goes as it came
    it holds a value                  it is decoded, scrubbed and compressed again
    it is clean so far, and large     it goes as it came, and is cut off before any value
    it is a live stream in gzip       it goes as it came up to each flush, where an encoder could take over
    it is any other live stream       it is decoded, scrubbed and compressed again
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator

from broker.errors import Refusal
from broker.proxy.codings import Codec, without_false_labels
from broker.proxy.delivery import Delivery
from broker.scrub.scrubber import Mask, Scrubber

HOLD_BYTES = 32 << 20
_HOLD_SECONDS = 20
# Text that the server flushed is owed to the client. It waits this long for the body to end or to go on.
_LIVE_SECONDS = 0.25
# Decoders emit whole blocks, and a value can span several, so the newest bytes are not yet proven clean.
_LAG_BYTES = 1 << 20
_CHECKSUMS = (b"content-length", b"content-md5", b"digest", b"content-digest", b"repr-digest", b"x-amz-crc32")


class CompressedDelivery:
    _codec: Codec  # has decoded all that arrived
    _recoder: Codec  # has decoded all that was sent

    def __init__(self, delivery: Delivery, layers: list[bytes], mask: Mask) -> None:
        self._delivery = delivery
        self._response = response = delivery.response
        self._layers = layers
        self._mask = mask
        self._finder = Scrubber(mask)
        self._has_length = b"content-length" in response.fields
        self._is_events = b"text/event-stream" in response.fields.get(b"content-type", b"")
        self._start_holding()

    def _start_holding(self) -> None:
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._holds_text = self._is_live = False
        self._deadline = math.inf

    async def relay(self, can_chunk: bool) -> None:
        response = self._response
        if self._is_events and not self._has_length:
            await self._delivery.send_part(b"")
        while sum(map(len, response.pieces)) < 2 and not response.complete:
            await self._delivery.fill()
        layers = without_false_labels(self._layers, b"".join(response.pieces))
        if not layers:
            return await self._delivery.relay()

        self._codec, self._recoder = Codec(layers), Codec(layers)
        await self._hold()
        is_large = self._held_bytes >= _LAG_BYTES and not self._is_live
        if self._finder.count or not (response.complete or self._has_length or is_large):
            return await self._recompress(can_chunk)
        return await self._pass_while_clean()

    async def _hold(self) -> None:
        while True:
            if self._has_length or self._response.complete:
                await self._search(self._response.take(), self._response.complete)
            else:
                await self._search_stream(self._response.take())
            if self._response.complete or self._finder.count or self._held_bytes > HOLD_BYTES:
                return
            if self._held_bytes:
                self._wait_at_most(_HOLD_SECONDS)
            try:
                async with asyncio.timeout_at(self._deadline if self._held_bytes else None):
                    await self._delivery.fill()
            except TimeoutError:
                return

    async def _search_stream(self, raw: bytes) -> None:
        flushed = self._codec.flushed_part(raw)
        if flushed:
            await self._search(raw[:flushed])
            if not (self._finder.count or self._finder.held) and (recoder := self._codec.fork()):
                await self._delivery.send_part(b"".join(self._held))
                self._recoder, flushed, raw = recoder, 0, raw[flushed:]
                self._start_holding()
        await self._search(raw[flushed:])
        if self._holds_text and (flushed != 0 or self._is_events):
            self._is_live = True
            self._wait_at_most(0 if flushed != 0 and self._is_events else _LIVE_SECONDS)

    def _wait_at_most(self, seconds: float) -> None:
        self._deadline = min(self._deadline, asyncio.get_running_loop().time() + seconds)

    async def _search(self, raw: bytes, last: bool = False) -> None:
        """Look through `raw`, and add it to what is held."""
        self._held.append(raw)
        self._held_bytes += len(raw)
        if self._finder.count:
            return
        async for piece in _decoded(self._codec, raw):
            self._holds_text |= bool(piece)
            self._finder.feed(piece)
            if self._finder.count:
                return
        if last:
            self._finder.feed(b"", last=True)

    async def _pass_while_clean(self) -> None:
        while not self._response.complete:
            await self._delivery.send_part(b"")
            while self._held_bytes - len(self._held[0]) >= _LAG_BYTES:
                self._held_bytes -= len(self._held[0])
                await self._delivery.send_part(self._held.popleft())
            await self._delivery.fill()
            await self._search(self._response.take(), self._response.complete)
            if self._finder.count:
                self._delivery.decoded_scrubs = self._finder.count
                raise Refusal("a large compressed response held a value, and was cut off before it")
        while len(self._held) > 1:
            await self._delivery.send_part(self._held.popleft())
        self._delivery.send(self._held.pop(), last=True)

    async def _recompress(self, can_chunk: bool) -> None:
        response, delivery = self._response, self._delivery
        codec, scrubber = self._recoder, Scrubber(self._mask)
        self._drop_length(can_chunk)
        await delivery.send_part(b"")
        while True:
            self._held.append(response.take())
            while self._held:
                async for piece in _decoded(codec, self._held.popleft()):
                    clean = scrubber.feed(piece)
                    delivery.decoded_scrubs = scrubber.count
                    if clean:
                        await delivery.send_part(codec.encode(clean, False))
            if response.complete:
                break
            await delivery.fill()
        rest = scrubber.feed(b"", last=True)
        delivery.decoded_scrubs = scrubber.count
        delivery.send(codec.encode(rest, True), last=True)

    def _drop_length(self, can_chunk: bool) -> None:
        response = self._response
        if b"content-length" in response.fields:
            response.chunked = True
            if can_chunk and response.version == b"1.1":
                response.set_header(b"Transfer-Encoding", b"chunked")
            else:
                response.chunked = response.keep_alive = False
                response.set_header(b"Connection", b"close")
        for name in list(response.fields):
            if name in _CHECKSUMS or name.startswith(b"x-amz-checksum-"):
                response.remove_header(name)


async def _decoded(codec: Codec, raw: bytes) -> AsyncIterator[bytes]:
    for step, piece in enumerate(codec.decode(raw)):
        if step:
            await asyncio.sleep(0)  # One bomb must not keep the loop from other connections.
        yield piece

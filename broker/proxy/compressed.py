"""Scrubbing a compressed response while leaving a clean one exactly as the server sent it.

A value can only be taken out by compressing again, and that must be known before the first byte goes.
So the body is held while it is searched:

    it ends clean                                  it goes as it came
    it holds a value, or is a live stream          it is decoded, scrubbed and compressed again
    it is clean so far, large and of known length  it goes as it came, and is cut off before any value
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from broker.errors import Refusal
from broker.proxy.codings import Codec, is_mislabelled
from broker.proxy.delivery import Delivery
from broker.scrub.scrubber import Mask, Scrubber

HOLD_BYTES = 32 << 20
# A body of unknown length that is still open after this long is taken for a live stream.
_HOLD_SECONDS = 0.25
_HOLD_SECONDS_WITH_LENGTH = 20
# Decoders emit whole blocks, and a value can span several, so the newest bytes are not yet proven clean.
_LAG_BYTES = 1 << 20
_CHECKSUMS = (b"content-length", b"content-md5", b"digest", b"content-digest", b"repr-digest", b"x-amz-crc32")


class CompressedDelivery:
    def __init__(self, delivery: Delivery, layers: list[bytes], mask: Mask) -> None:
        self._delivery = delivery
        self._response = delivery.response
        self._layers = layers
        self._mask = mask
        self._held: deque[bytes] = deque()
        self._codec = Codec(layers)
        self._finder = Scrubber(mask)

    async def relay(self, can_chunk: bool) -> None:
        response = self._response
        if b"text/event-stream" in response.fields.get(b"content-type", b""):
            return await self._recompress(can_chunk)
        while sum(map(len, response.pieces)) < 2 and not response.complete:
            await self._delivery.fill()
        if is_mislabelled(self._layers, b"".join(response.pieces)):
            return await self._delivery.relay()

        has_length = b"content-length" in response.fields
        await self._hold(_HOLD_SECONDS_WITH_LENGTH if has_length else _HOLD_SECONDS)
        if self._finder.count or not (response.complete or has_length):
            return await self._recompress(can_chunk)
        return await self._pass_while_clean()

    async def _hold(self, seconds: float) -> None:
        deadline = asyncio.get_running_loop().time() + seconds
        size = 0
        while True:
            size += await self._search()
            if self._response.complete or self._finder.count or size > HOLD_BYTES:
                return
            try:
                async with asyncio.timeout_at(deadline):
                    await self._delivery.fill()
            except TimeoutError:
                return

    async def _search(self) -> int:
        """Look through what has arrived, and add it to what is held."""
        raw = self._response.take()
        self._held.append(raw)
        async for piece in self._decode(raw):
            self._finder.feed(piece)
            if self._finder.count:
                break
        if self._response.complete:
            self._finder.feed(b"", last=True)
        return len(raw)

    async def _pass_while_clean(self) -> None:
        unsent = sum(map(len, self._held))
        while not self._response.complete:
            await self._delivery.send_part(b"")
            while unsent - len(self._held[0]) >= _LAG_BYTES:
                unsent -= len(self._held[0])
                await self._delivery.send_part(self._held.popleft())
            await self._delivery.fill()
            unsent += await self._search()
            if self._finder.count:
                self._delivery.decoded_scrubs = self._finder.count
                raise Refusal("a large compressed response held a value, and was cut off before it")
        while len(self._held) > 1:
            await self._delivery.send_part(self._held.popleft())
        self._delivery.send(self._held.pop(), last=True)

    async def _recompress(self, can_chunk: bool) -> None:
        response, delivery = self._response, self._delivery
        self._codec, scrubber = Codec(self._layers), Scrubber(self._mask)
        self._drop_length(can_chunk)
        await delivery.send_part(b"")
        while True:
            self._held.append(response.take())
            while self._held:
                async for piece in self._decode(self._held.popleft()):
                    clean = scrubber.feed(piece)
                    delivery.decoded_scrubs = scrubber.count
                    if clean:
                        await delivery.send_part(self._codec.encode(clean, False))
            if response.complete:
                break
            await delivery.fill()
        rest = scrubber.feed(b"", last=True)
        delivery.decoded_scrubs = scrubber.count
        delivery.send(self._codec.encode(rest, True), last=True)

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

    async def _decode(self, raw: bytes) -> AsyncIterator[bytes]:
        for step, piece in enumerate(self._codec.decode(raw)):
            if step:
                await asyncio.sleep(0)  # One bomb must not keep the loop from other connections.
            yield piece

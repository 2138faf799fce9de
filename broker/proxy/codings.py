"""Content codings, decoded in bounded steps so that a compression bomb costs time and not memory."""

import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import brotli

from broker.proxy.framing import Malformed
from broker.proxy.messages import Response

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STEP = 256 * 1024
_MAX_LAYERS = 3
_GZIP_BITS = 16 + zlib.MAX_WBITS
_EITHER_HEADER = 32 + zlib.MAX_WBITS  # gzip's or zlib's: clients accept both under either label
_GZIP_MAGIC = b"\x1f\x8b"
_SYNC_FLUSH = b"\x00\x00\xff\xff"
# Not compression. Object stores return whatever an uploader once put into Content-Encoding.
_MERE_LABELS = {b"", b"identity", b"none", b"aws-chunked", b"utf-8", b"utf8", b"binary", b"7bit", b"8bit"}

# Compresses a piece and flushes it, so that streams stay live. True marks the last piece.
Encoder = Callable[[bytes, bool], bytes]


class Decoder(Protocol):
    @property
    def is_whole(self) -> bool:
        """Whether the bytes so far end where a compressed body may end."""

    def decode(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    def __init__(self, inflater: Any = None, crc: int = 0, size: int = 0) -> None:
        self._inflater = inflater
        self._crc, self._size = crc, size  # of the current member

    @property
    def is_whole(self) -> bool:
        return self._inflater is None

    def decode(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._inflater is None:
                # "deflate" is also sent with no header. zlib's starts with method 8.
                has_header = data[0] & 0x8F == 8 or data[0] == _GZIP_MAGIC[0]
                self._inflater = zlib.decompressobj(_EITHER_HEADER if has_header else -zlib.MAX_WBITS)
                self._crc = self._size = 0
            inflater = self._inflater
            yield (piece := self._inflate(data))
            while len(piece) == _STEP and not inflater.eof:
                yield (piece := self._inflate(inflater.unconsumed_tail))
            data = inflater.unused_data
            if inflater.eof:
                self._inflater = None  # Another member may follow.

    def fork(self) -> tuple[Decoder, Callable[[], Encoder]] | None:
        """A copy and an encoder that can end the member, if zlib agrees that it could end here."""
        if self._inflater is None:
            return None
        new_encoder = partial(_gzip_sequel, self._crc, self._size)
        probe = self._inflater.copy()
        with suppress(zlib.error):
            if not probe.decompress(new_encoder()(b"", True), 1) and probe.eof and not probe.unused_data:
                return _Zlib(self._inflater.copy(), self._crc, self._size), new_encoder
        return None

    def _inflate(self, data: bytes) -> bytes:
        piece: bytes = self._inflater.decompress(data, _STEP)
        self._crc, self._size = zlib.crc32(piece, self._crc), self._size + len(piece)
        return piece


class _Brotli:
    def __init__(self) -> None:
        self._state = brotli.Decompressor()

    @property
    def is_whole(self) -> bool:
        return bool(self._state.is_finished())

    def decode(self, data: bytes) -> Iterator[bytes]:
        yield (piece := self._state.process(data, output_buffer_limit=_STEP))
        while not self._state.is_finished() and (piece or not self._state.can_accept_more_data()):
            yield (piece := self._state.process(b"", output_buffer_limit=_STEP))


class _Zstd:
    def __init__(self) -> None:
        self._frame = zstd.ZstdDecompressor()
        self.is_whole = False

    def decode(self, data: bytes) -> Iterator[bytes]:
        while data or not self._frame.needs_input:
            yield self._frame.decompress(data, _STEP)
            data, self.is_whole = self._frame.unused_data, self._frame.eof
            if self._frame.eof:
                self._frame = zstd.ZstdDecompressor()


def _zlib_encoder(bits: int) -> Encoder:
    state = zlib.compressobj(1, wbits=bits)
    return lambda data, last: state.compress(data) + state.flush(zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH)


def _gzip_sequel(crc: int, size: int) -> Encoder:
    """Carries on a gzip member that somebody else began."""
    deflate = _zlib_encoder(-zlib.MAX_WBITS)

    def encode(data: bytes, last: bool) -> bytes:
        nonlocal crc, size
        crc, size = zlib.crc32(data, crc), size + len(data)
        return deflate(data, last) + (struct.pack("<II", crc, size % (1 << 32)) if last else b"")

    return encode


def _brotli_encoder() -> Encoder:
    state = brotli.Compressor(quality=1)
    return lambda data, last: state.process(data) + (state.finish() if last else state.flush())


def _zstd_encoder() -> Encoder:
    state = zstd.ZstdCompressor(1)
    return lambda data, last: state.compress(data, state.FLUSH_FRAME if last else state.FLUSH_BLOCK)


_CODINGS: dict[bytes, Callable[[], tuple[Decoder, Callable[[], Encoder]]]] = {
    b"gzip": lambda: (_Zlib(), lambda: _zlib_encoder(_GZIP_BITS)),
    b"deflate": lambda: (_Zlib(), lambda: _zlib_encoder(zlib.MAX_WBITS)),
    b"br": lambda: (_Brotli(), _brotli_encoder),
    b"zstd": lambda: (_Zstd(), _zstd_encoder),
}


def compression_layers(response: Response) -> list[bytes]:
    """The codings on a body that can be looked into, in the order in which they were applied."""
    labels = response.fields.get(b"content-encoding")
    if labels is None or not response.has_body:
        return []
    if response.status == 206 and not response.fields.get(b"content-range", b"").startswith(b"bytes 0-"):
        return []  # The middle of a compressed file: nothing can decode it on its own.
    names = [name.strip().removeprefix(b"x-") for name in labels.lower().split(b",")]
    layers = [name for name in names if name not in _MERE_LABELS]
    if len(layers) > _MAX_LAYERS or any(layer not in _CODINGS for layer in layers):
        raise Malformed("its Content-Encoding is not gzip, deflate, br or zstd, so it cannot be scrubbed")
    return layers


def without_false_labels(layers: list[bytes], first_bytes: bytes) -> list[bytes]:
    """Stored files are often labelled gzip when they are not, and no decoder would accept them."""
    start = int.from_bytes(first_bytes[:2])
    is_zlib = start & 0x8F20 == 0x0800 and start % 31 == 0  # method 8, no dictionary, and its check digits
    while layers[-1:] == [b"gzip"] and not (is_zlib or first_bytes.startswith(_GZIP_MAGIC)):
        layers = layers[:-1]
    return layers


class Codec:
    def __init__(self, layers: list[bytes]) -> None:
        self._layers = [_CODINGS[layer]() for layer in layers]
        self._encoders: list[Encoder] = []

    def decode(self, data: bytes) -> Iterator[bytes]:
        try:
            yield from self._peel(data, len(self._layers) - 1)
        except (zlib.error, brotli.error, zstd.ZstdError):
            raise Malformed("its compressed body is corrupt, so it cannot be scrubbed") from None

    def encode(self, data: bytes, last: bool) -> bytes:
        self._encoders = self._encoders or [new_encoder() for _, new_encoder in self._layers]
        for encoder, (decoder, _) in zip(self._encoders, self._layers, strict=True):
            data = encoder(data, last and decoder.is_whole)  # What was cut short must stay so.
        return data

    def flushed_part(self, data: bytes) -> int | None:
        """How much of `data` the sender flushed. None if the coding does not show it."""
        if not isinstance(self._layers[-1][0], _Zlib):
            return None
        at = data.rfind(_SYNC_FLUSH)
        return at + len(_SYNC_FLUSH) if at >= 0 else 0

    def fork(self) -> "Codec | None":
        """A codec that decodes on from here, and whose output can follow the bytes decoded so far."""
        (decoder, _), *others = self._layers
        layer = decoder.fork() if isinstance(decoder, _Zlib) and not others else None
        if layer is None:
            return None
        forked = Codec([])
        forked._layers = [layer]
        return forked

    def _peel(self, data: bytes, layer: int) -> Iterator[bytes]:
        if layer < 0:
            yield data
        elif data:
            for piece in self._layers[layer][0].decode(data):
                yield from self._peel(piece, layer - 1)

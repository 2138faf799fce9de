"""Content codings, decoded in bounded steps so that a compression bomb costs time and not memory."""

import sys
import zlib
from collections.abc import Callable, Iterator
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
# Not compression. Object stores return whatever an uploader once put into Content-Encoding.
_MERE_LABELS = {b"", b"identity", b"none", b"aws-chunked", b"utf-8", b"utf8", b"binary", b"7bit", b"8bit"}

# Compresses a piece and flushes it, so that streams stay live. True marks the last piece.
Encoder = Callable[[bytes, bool], bytes]


class Decoder(Protocol):
    def decode(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    def __init__(self, bits: int | None) -> None:
        self._bits = bits
        self._inflater: Any = None

    def decode(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._inflater is None:
                # "deflate" is sent both with and without zlib's header, which starts with method 8.
                wrapped = data[0] & 0x8F == 8
                self._inflater = zlib.decompressobj(
                    self._bits or (zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
                )
            inflater = self._inflater
            yield (piece := inflater.decompress(data, _STEP))
            while len(piece) == _STEP and not inflater.eof:
                yield (piece := inflater.decompress(inflater.unconsumed_tail, _STEP))
            data = inflater.unused_data
            if inflater.eof:
                self._inflater = None  # Another member may follow.


class _Brotli:
    def __init__(self) -> None:
        self._state = brotli.Decompressor()

    def decode(self, data: bytes) -> Iterator[bytes]:
        yield (piece := self._state.process(data, output_buffer_limit=_STEP))
        while not self._state.is_finished() and (piece or not self._state.can_accept_more_data()):
            yield (piece := self._state.process(b"", output_buffer_limit=_STEP))


class _Zstd:
    def __init__(self) -> None:
        self._frame = zstd.ZstdDecompressor()

    def decode(self, data: bytes) -> Iterator[bytes]:
        while data or not self._frame.needs_input:
            yield self._frame.decompress(data, _STEP)
            data = self._frame.unused_data
            if self._frame.eof:
                self._frame = zstd.ZstdDecompressor()


def _zlib_encoder(bits: int) -> Encoder:
    state = zlib.compressobj(1, wbits=bits)
    return lambda data, last: state.compress(data) + state.flush(zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH)


def _brotli_encoder() -> Encoder:
    state = brotli.Compressor(quality=1)
    return lambda data, last: state.process(data) + (state.finish() if last else state.flush())


def _zstd_encoder() -> Encoder:
    state = zstd.ZstdCompressor(1)
    return lambda data, last: state.compress(data, state.FLUSH_FRAME if last else state.FLUSH_BLOCK)


_CODINGS: dict[bytes, Callable[[], tuple[Decoder, Callable[[], Encoder]]]] = {
    b"gzip": lambda: (_Zlib(_GZIP_BITS), lambda: _zlib_encoder(_GZIP_BITS)),
    b"deflate": lambda: (_Zlib(None), lambda: _zlib_encoder(zlib.MAX_WBITS)),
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


def is_mislabelled(layers: list[bytes], first_bytes: bytes) -> bool:
    """Stored files are often labelled gzip when they are not, and no decoder would accept them."""
    return layers[-1] == b"gzip" and not b"\x1f\x8b".startswith(first_bytes[:2])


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
        for encoder in self._encoders:
            data = encoder(data, last)
        return data

    def _peel(self, data: bytes, layer: int) -> Iterator[bytes]:
        if layer < 0:
            yield data
        elif data:
            for piece in self._layers[layer][0].decode(data):
                yield from self._peel(piece, layer - 1)

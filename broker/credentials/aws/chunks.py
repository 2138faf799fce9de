"""Uploads that are signed chunk by chunk: each signature is checked, and replaced by one as long."""

import hashlib
import hmac
import re
from collections.abc import AsyncIterator

from broker.credentials.aws.sigv4 import EMPTY_HASH, Authorization, Signer
from broker.errors import Refusal

SIGNED_CHUNKS = (b"STREAMING-AWS4-HMAC-SHA256-PAYLOAD", b"STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER")
MAX_CHUNK_BYTES = 16 << 20  # A signature comes before its data, so a whole chunk is held.
_MAX_HEAD_BYTES = 100
_MAX_TRAILER_BYTES = 16 << 10
_HEAD = re.compile(rb"([0-9a-fA-F]{1,16};chunk-signature=)([0-9a-f]{64})\r\n")
_TRAILER = re.compile(rb"(.*\n)(x-amz-trailer-signature: ?)([0-9a-f]{64})([\r\n]*)", re.DOTALL)


class Chain:
    """Signatures that each cover the one before, starting from the request's."""

    def __init__(self, signer: Signer, timestamp: bytes, seed: Authorization) -> None:
        self._signer = signer
        self._timestamp = timestamp
        self._scope = seed.scope
        self._previous = seed.signature

    def extend(self, kind: bytes, *hashes: bytes) -> bytes:
        lines = (b"AWS4-HMAC-SHA256-" + kind, self._timestamp, self._scope.text, self._previous, *hashes)
        self._previous = self._signer.sign(self._scope, b"\n".join(lines))
        return self._previous


async def signed_again(pieces: AsyncIterator[bytes], theirs: Chain, ours: Chain) -> AsyncIterator[bytes]:
    def exchange(claimed: bytes, *signed: bytes) -> bytes:
        if not hmac.compare_digest(theirs.extend(*signed), claimed):
            raise Refusal("a chunk's signature does not match this command's placeholder key")
        return ours.extend(*signed)

    held, size = bytearray(), None
    async for piece in pieces:
        held += piece
        ready: list[bytes] = []
        while size != 0 and (head := _head_of(held)):
            length = int(head[1].partition(b";")[0], 16)
            if length > MAX_CHUNK_BYTES:
                raise Refusal(f"a signed chunk is larger than the limit of {MAX_CHUNK_BYTES >> 20} MiB")
            end = head.end() + length + (2 if length else 0)
            if len(held) < end:
                break
            rest, size = bytes(held[head.end() : end]), length
            ready += (head[1], exchange(head[2], b"PAYLOAD", EMPTY_HASH, _hash(rest[:length])), b"\r\n", rest)
            del held[:end]
        if size == 0 and len(held) > _MAX_TRAILER_BYTES:
            raise _malformed()
        yield b"".join(ready)

    if size == 0 and (trailer := _TRAILER.fullmatch(held)):
        lines = b"".join(line + b"\n" for line in trailer[1].splitlines() if line)
        yield b"".join((trailer[1], trailer[2], exchange(trailer[3], b"TRAILER", _hash(lines)), trailer[4]))
    elif size == 0 and not held.strip():
        yield bytes(held)
    else:
        raise _malformed()


def _head_of(held: bytearray) -> re.Match[bytes] | None:
    head = _HEAD.match(bytes(held[:_MAX_HEAD_BYTES]))
    if head is None and len(held) >= _MAX_HEAD_BYTES:
        raise _malformed()
    return head


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _malformed() -> Refusal:
    return Refusal("the upload is not in the aws-chunked form that its headers announce")

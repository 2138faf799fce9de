"""AWS Signature Version 4 over a request as it is on the wire. No I/O.

The SDKs' signers build their own request and choose their own headers, so they cannot check a
signature that some other client made.
"""

import hashlib
import hmac
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from broker.credentials.aws import sigv4a

ALGORITHM = b"AWS4-HMAC-SHA256"
EMPTY_HASH = hashlib.sha256().hexdigest().encode()
S3_SERVICES = frozenset((b"s3", b"s3express", b"s3-outposts", b"s3-object-lambda"))

_AUTHORIZATION = re.compile(
    rb"AWS4-(?:(HMAC)|ECDSA-P256)-SHA256 +Credential=([^/, ]+)/([0-9]{8})/(?(1)([\w.-]*)/)([\w.-]+)/"
    rb"aws4_request *, *SignedHeaders=([^, ]+) *, *Signature=((?(1)[0-9a-f]{64}|[0-9a-f]{16,144})) *"
)
_PLAIN_PATH = re.compile(rb"(?:/[\w~-][\w.~-]*)*/?")


class Scope(NamedTuple):
    date: bytes
    region: bytes | None  # SigV4a has none
    service: bytes

    @property
    def algorithm(self) -> bytes:
        return sigv4a.ALGORITHM if self.region is None else ALGORITHM

    def __bytes__(self) -> bytes:
        if self.region is None:
            return b"%b/%b/aws4_request" % (self.date, self.service)
        return b"%b/%b/%b/aws4_request" % (self.date, self.region, self.service)


class Authorization(NamedTuple):
    key_id: bytes
    scope: Scope
    signed_headers: list[bytes]
    signature: bytes

    def __bytes__(self) -> bytes:
        parts = (
            self.scope.algorithm,
            self.key_id,
            bytes(self.scope),
            b";".join(self.signed_headers),
            self.signature,
        )
        return b"%b Credential=%b/%b, SignedHeaders=%b, Signature=%b" % parts


def parse_authorization(header: bytes) -> Authorization | None:
    match = _AUTHORIZATION.fullmatch(header)
    if not match:
        return None
    _, key_id, date, region, service, names, signature = match.groups()
    return Authorization(key_id, Scope(date, region, service), names.split(b";"), signature)


def canonical_targets(target: bytes, service: bytes) -> Iterator[bytes]:
    """The path and query lines of a canonical request, in each spelling that real clients sign.

    The first is AWS's own. The broker signs whichever the client did, and leaves the verdict to the server.
    """
    path, _, query = target.partition(b"?")
    pairs = [pair.partition(b"=")[::2] for pair in query.split(b"&") if pair]
    encoded = _sorted_query((_encode_again(name), _encode_again(value)) for name, value in pairs)
    as_it_is = service in S3_SERVICES or _PLAIN_PATH.fullmatch(path)
    signed_path = path if as_it_is else quote_from_bytes(_normalise(path)).encode()
    yield signed_path + b"\n" + encoded
    yield signed_path + b"\n" + _sorted_query(pairs)
    if service in S3_SERVICES:
        yield quote_from_bytes(unquote_to_bytes(path)).encode() + b"\n" + encoded


def canonical_request(
    method: bytes,
    canonical_target: bytes,
    headers: Iterable[tuple[bytes, bytes]],
    signed_headers: Sequence[bytes],
    payload_hash: bytes,
) -> bytes:
    values: dict[bytes, list[bytes]] = {name: [] for name in signed_headers}
    for name, value in headers:
        if (same_name := values.get(name.lower())) is not None:
            same_name.append(b" ".join(value.split()))
    block = b"".join([b"%b:%b\n" % (name, b",".join(found)) for name, found in values.items()])
    return b"\n".join((method, canonical_target, block, b";".join(signed_headers), payload_hash))


def string_to_sign(timestamp: bytes, scope: Scope, canonical: bytes) -> bytes:
    return b"\n".join(
        (scope.algorithm, timestamp, bytes(scope), hashlib.sha256(canonical).hexdigest().encode())
    )


class Signer:
    def __init__(self, secret_key: bytes, key_id: bytes = b"") -> None:
        self._key_id = key_id
        self._secret_key = secret_key
        self._signing_key = lru_cache(maxsize=64)(self._derive)

    def sign(self, scope: Scope, text: bytes) -> bytes:
        if scope.region is None:
            return self._ecdsa.sign(text)
        return hmac.digest(self._signing_key(scope), text, "sha256").hex().encode()

    def verify(self, scope: Scope, text: bytes, signature: bytes) -> bool:
        if scope.region is None:
            return self._ecdsa.verify(text, signature)
        return hmac.compare_digest(self.sign(scope, text), signature)

    @cached_property
    def _ecdsa(self) -> sigv4a.EcdsaKey:
        return sigv4a.EcdsaKey(self._key_id, self._secret_key)

    def _derive(self, scope: Scope) -> bytes:
        key = b"AWS4" + self._secret_key
        for part in bytes(scope).split(b"/"):
            key = hmac.digest(key, part, "sha256")
        return key


def _normalise(path: bytes) -> bytes:
    kept: list[bytes] = []
    for segment in path.split(b"/"):
        if segment == b"..":
            del kept[-1:]
        elif segment not in (b"", b"."):
            kept.append(segment)
    return b"/" + b"/".join(kept) + (b"/" if kept and path.endswith(b"/") else b"")


def _encode_again(text: bytes) -> bytes:
    return quote_from_bytes(unquote_to_bytes(text.replace(b"+", b" ")), safe="").encode()


def _sorted_query(pairs: Iterable[tuple[bytes, ...]]) -> bytes:
    return b"&".join(map(b"=".join, sorted(pairs)))

"""AWS Signature Version 4 over a request as it is on the wire. No I/O.

The SDKs' signers build their own request and choose their own headers, so they cannot check a
signature that some other client made.
"""

import hashlib
import hmac
import re
from binascii import hexlify
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import repeat
from urllib.parse import quote_from_bytes, unquote_to_bytes

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from broker.credentials.aws import sigv4a

ALGORITHM = b"AWS4-HMAC-SHA256"
EMPTY_HASH = hashlib.sha256().hexdigest().encode()
S3_SERVICES = frozenset((b"s3", b"s3express", b"s3-outposts", b"s3-object-lambda"))

_BEFORE_SIGNATURE = re.compile(
    rb"AWS4-(?:(HMAC)|ECDSA-P256)-SHA256 +Credential=([^/, ]+)/([0-9]{8})/(?(1)([\w.-]*)/)([\w.-]+)/"
    rb"aws4_request *, *SignedHeaders=([^, ]+) *, *Signature"
)
_HMAC_SIGNATURE, _ECDSA_SIGNATURE = re.compile(rb"([0-9a-f]{64}) *"), re.compile(rb"([0-9a-f]{16,144}) *")
_PLAIN_PATH = re.compile(rb"(?:/[\w~-][\w.~-]*)*/?")


class Scope:
    __slots__ = ("algorithm", "date", "region", "service", "text")

    def __init__(self, date: bytes, region: bytes | None, service: bytes) -> None:
        """SigV4a has no region."""
        self.date, self.region, self.service = date, region, service
        self.algorithm = sigv4a.ALGORITHM if region is None else ALGORITHM
        self.text = b"/".join(part for part in (date, region, service, b"aws4_request") if part is not None)

    def on(self, date: bytes) -> "Scope":
        return self if date == self.date else Scope(date, self.region, self.service)


@dataclass(slots=True)
class Authorization:
    key_id: bytes
    scope: Scope
    signed_headers: tuple[bytes, ...]
    signature: bytes

    def __bytes__(self) -> bytes:
        scope, names = self.scope, b";".join(self.signed_headers)
        parts = scope.algorithm, self.key_id, scope.text, names, self.signature
        return b"%b Credential=%b/%b, SignedHeaders=%b, Signature=%b" % parts


def parse_authorization(header: bytes) -> Authorization | None:
    start, _, end = header.rpartition(b"=")
    if not (start.startswith(b"AWS4-") and (claim := _parse_start(start))):
        return None
    key_id, scope, names = claim
    signature = (_ECDSA_SIGNATURE if scope.region is None else _HMAC_SIGNATURE).fullmatch(end)
    return Authorization(key_id, scope, names, signature[1]) if signature else None


@lru_cache(maxsize=32)
def _parse_start(start: bytes) -> tuple[bytes, Scope, tuple[bytes, ...]] | None:
    """All but the signature, which is the same in most requests of a client."""
    if not (match := _BEFORE_SIGNATURE.fullmatch(start)):
        return None
    _, key_id, date, region, service, names = match.groups()
    return key_id, Scope(date, region, service), tuple(dict.fromkeys(names.split(b";")))


def canonical_targets(target: bytes, service: bytes) -> Iterator[bytes]:
    """The path and query lines of a canonical request, in each spelling that real clients sign.

    The first is AWS's own. The broker signs whichever the client did, and leaves the verdict to the server.
    """
    path, _, query = target.partition(b"?")
    pairs = [pair.partition(b"=")[::2] for pair in query.split(b"&") if pair]
    encoded = query and _sorted_query((_encode_again(name), _encode_again(value)) for name, value in pairs)
    as_it_is = service in S3_SERVICES or _PLAIN_PATH.fullmatch(path)
    signed_path = path if as_it_is else quote_from_bytes(_normalise(path)).encode()
    yield signed_path + b"\n" + encoded
    yield signed_path + b"\n" + _sorted_query(pairs)
    if service in S3_SERVICES:
        yield quote_from_bytes(unquote_to_bytes(path)).encode() + b"\n" + encoded


def canonical_request(
    method: bytes,
    canonical_target: bytes,
    fields: Mapping[bytes, bytes],
    signed_headers: tuple[bytes, ...],
    payload_hash: bytes,
) -> bytes:
    values = map(b" ".join, map(bytes.split, map(fields.get, signed_headers, repeat(b""))))
    return _canonical_form(signed_headers) % (method, canonical_target, *values, payload_hash)


@lru_cache(maxsize=32)
def _canonical_form(signed_headers: tuple[bytes, ...]) -> bytes:
    names = [name.replace(b"%", b"%%") for name in signed_headers]
    return b"\n".join((b"%b", b"%b", *(name + b":%b" for name in names), b"", b";".join(names), b"%b"))


def string_to_sign(timestamp: bytes, scope: Scope, canonical: bytes) -> bytes:
    return b"\n".join((scope.algorithm, timestamp, scope.text, hexlify(hashlib.sha256(canonical).digest())))


class Signer:
    def __init__(self, secret_key: bytes, key_id: bytes = b"") -> None:
        self._key_id = key_id
        self._secret_key = secret_key
        self._keyed_for = lru_cache(maxsize=64)(self._derive)

    def sign(self, scope: Scope, text: bytes) -> bytes:
        if scope.region is None:
            return self._ecdsa.sign(text)
        mac = self._keyed_for(scope.text).copy()
        mac.update(text)
        return hexlify(mac.finalize())

    def verify(self, scope: Scope, text: bytes, signature: bytes) -> bool:
        if scope.region is None:
            return self._ecdsa.verify(text, signature)
        return hmac.compare_digest(self.sign(scope, text), signature)

    @cached_property
    def _ecdsa(self) -> sigv4a.EcdsaKey:
        return sigv4a.EcdsaKey(self._key_id, self._secret_key)

    def _derive(self, scope: bytes) -> HMAC:
        key = b"AWS4" + self._secret_key
        for part in scope.split(b"/"):
            key = hmac.digest(key, part, "sha256")
        return HMAC(key, SHA256())  # Its copy signs in half the time that the standard library takes.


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

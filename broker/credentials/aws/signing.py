"""Checking the signature that a client made with a placeholder, and making the real one. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode

from broker.credentials.aws import sigv4
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.operations import query_pairs
from broker.credentials.aws.sigv4 import Authorization, Scope, Signer
from broker.credentials.aws.timestamps import current_timestamp, signed_timestamp
from broker.proxy.messages import Request

UNSIGNED = b"UNSIGNED-PAYLOAD"
TOKEN, EXPRESS_TOKEN = b"x-amz-security-token", b"x-amz-s3session-token"
_OF_A_PRESIGNED_URL = re.compile(
    rb"X-Amz-(Algorithm|Credential|Date|Expires|SignedHeaders|Signature|Security-Token|S3session-Token"
    rb"|Region-Set|Content-Sha256)="
)
_SIGNATURE = re.compile(rb"X-Amz-Signature=")


@dataclass(slots=True)
class Signature:
    """As a request claims it, in its headers or as a presigned URL."""

    authorization: Authorization
    timestamp: bytes
    token: bytes
    region_set: bytes  # SigV4a's
    lifetime: int | None = None  # of a presigned URL, in seconds


def signature_of(request: Request) -> Signature | None:
    fields = request.fields
    if claimed := sigv4.parse_authorization(fields.get(b"authorization", b"")):
        token = fields.get(TOKEN) or fields.get(EXPRESS_TOKEN, b"")
        return Signature(claimed, signed_timestamp(fields), token, fields.get(b"x-amz-region-set", b""))
    if b"X-Amz-Credential=" not in request.target:
        return None
    given = {name.removeprefix("X-Amz-"): value.encode() for name, value in query_pairs(request.target)}
    parts = tuple(given.get(name, b"") for name in ("Algorithm", "Credential", "SignedHeaders", "Signature"))
    claimed = sigv4.parse_authorization(b"%b Credential=%b, SignedHeaders=%b, Signature=%b" % parts)
    region_set = given.get("Region-Set", b"")
    if not (
        claimed
        and re.fullmatch(rb"\d{1,7}", given.get("Expires", b""))
        and re.fullmatch(rb"[\w*,-]*", region_set)
    ):
        return None
    token = given.get("Security-Token") or given.get("S3session-Token", b"")
    return Signature(claimed, given.get("Date", b""), token, region_set, int(given["Expires"]))


def verify(request: Request, signature: Signature, payload_hash: bytes, signer: Signer) -> bytes | None:
    """The spelling of the target that the client signed, if its signature is right."""
    claimed = signature.authorization
    scope, names = claimed.scope, claimed.signed_headers
    if b"host" not in names:
        return None
    sent = request.target if signature.lifetime is None else _without(_SIGNATURE, request.target)
    for target in sigv4.canonical_targets(sent, scope.service):
        canonical = sigv4.canonical_request(request.method, target, request.fields, names, payload_hash)
        text = sigv4.string_to_sign(signature.timestamp, scope, canonical)
        if signer.verify(scope, text, claimed.signature):
            return target
    return None


def move_to_headers(request: Request, signature: Signature, target: bytes, payload_hash: bytes) -> bytes:
    """Make a presigned request an ordinary one, since servers log URLs. Returns its canonical target."""
    request.target = _without(_OF_A_PRESIGNED_URL, request.target).removesuffix(b"?")
    if signature.authorization.scope.service in sigv4.S3_SERVICES:
        request.set_header(b"X-Amz-Content-Sha256", payload_hash)
    if signature.region_set:
        request.set_header(b"X-Amz-Region-Set", signature.region_set)
    return _without(_OF_A_PRESIGNED_URL, target, b"\n")


def sign(
    request: Request,
    key: AccessKey,
    scope: Scope,
    timestamp: bytes,
    target: bytes,
    headers: Iterable[bytes],
    payload_hash: bytes,
    token_header: bytes = TOKEN,
) -> Authorization:
    """Put the real key's signature in the place of any other. `target` is canonical."""
    if request.fields.get(b"x-amz-date") != timestamp:
        request.set_header(b"X-Amz-Date", timestamp)
    if TOKEN in request.fields or EXPRESS_TOKEN in request.fields:
        request.remove_header(TOKEN)
        request.remove_header(EXPRESS_TOKEN)
    if key.session_token:
        request.set_header(token_header, key.session_token)
    # With the target among them, a signature is good for no other operation.
    ours = (b"x-amz-date", b"x-amz-content-sha256", b"x-amz-region-set", b"x-amz-target", token_header)
    names = tuple(sorted(request.fields.keys() & {*headers, *ours}))
    scope = scope.on(timestamp[:8])
    canonical = sigv4.canonical_request(request.method, target, request.fields, names, payload_hash)
    signed = key.signer.sign(scope, sigv4.string_to_sign(timestamp, scope, canonical))
    authorization = Authorization(key.key_id, scope, names, signed)
    request.set_header(b"Authorization", bytes(authorization))
    return authorization


def presigned_target(key: AccessKey, host: str, path: str, region: str, seconds: int, now: float) -> str:
    """For a GET from S3. `path` is already encoded."""
    timestamp = current_timestamp(b"", now)
    scope = Scope(timestamp[:8], region.encode(), b"s3")
    query = {
        "X-Amz-Algorithm": sigv4.ALGORITHM,
        "X-Amz-Credential": key.key_id + b"/" + scope.text,
        "X-Amz-Date": timestamp,
        "X-Amz-Expires": seconds,
        "X-Amz-SignedHeaders": "host",
    } | ({"X-Amz-Security-Token": key.session_token} if key.session_token else {})
    target = f"{path}?{urlencode(query)}"
    line = next(sigv4.canonical_targets(target.encode(), b"s3"))
    canonical = sigv4.canonical_request(b"GET", line, {b"host": host.encode()}, (b"host",), UNSIGNED)
    signed = key.signer.sign(scope, sigv4.string_to_sign(timestamp, scope, canonical))
    return f"{target}&X-Amz-Signature={signed.decode()}"


def _without(parameters: re.Pattern[bytes], target: bytes, separator: bytes = b"?") -> bytes:
    path, _, query = target.partition(separator)
    return path + separator + b"&".join(pair for pair in query.split(b"&") if not parameters.match(pair))

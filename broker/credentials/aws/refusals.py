"""Refusals that an AWS client shows as its service's own AccessDenied."""

from xml.sax.saxutils import escape

import orjson

from broker.credentials.aws.sigv4 import S3_SERVICES
from broker.proxy.messages import Request
from broker.proxy.replies import ProtocolRefusal

_REST_XML_SERVICES = (b"cloudfront", b"route53")


def access_denied(request: Request, service: bytes, reason: str) -> ProtocolRefusal:
    message = f"fb: {reason}"
    error = f"<Error><Code>AccessDenied</Code><Message>{escape(message)}</Message></Error>"
    if service in S3_SERVICES:
        return ProtocolRefusal(reason, "application/xml", error.encode())
    if service == b"ec2":
        return ProtocolRefusal(reason, "text/xml", f"<Response><Errors>{error}</Errors></Response>".encode())
    is_form = b"x-www-form-urlencoded" in request.fields.get(b"content-type", b"")
    if service in _REST_XML_SERVICES or is_form or b"Action=" in request.target:
        return ProtocolRefusal(reason, "text/xml", f"<ErrorResponse>{error}</ErrorResponse>".encode())
    fields = {"__type": "AccessDeniedException", "message": message}
    if request.fields.get(b"smithy-protocol") == b"rpc-v2-cbor":
        return ProtocolRefusal(reason, "application/cbor", _cbor(fields), b"Smithy-Protocol: rpc-v2-cbor\r\n")
    header = b"X-Amzn-ErrorType: AccessDeniedException\r\n"
    return ProtocolRefusal(reason, "application/json", orjson.dumps(fields), header)


def _cbor(fields: dict[str, str]) -> bytes:
    """A map of under 24 pairs of text strings, each with a four-byte length (RFC 8949)."""
    texts = (text.encode() for pair in fields.items() for text in pair)
    return bytes([0xA0 + len(fields)]) + b"".join(b"\x7a" + len(text).to_bytes(4) + text for text in texts)

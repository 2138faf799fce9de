"""Refusals that an AWS client shows as its service's own AccessDenied."""

from xml.sax.saxutils import escape

import orjson

from broker.credentials.aws.sigv4 import S3_SERVICES
from broker.proxy.messages import Request
from broker.proxy.replies import ProtocolRefusal


def access_denied(request: Request, service: bytes, reason: str) -> ProtocolRefusal:
    message = f"fb: {reason}"
    error = f"<Error><Code>AccessDenied</Code><Message>{escape(message)}</Message></Error>"
    if service in S3_SERVICES:
        return ProtocolRefusal(reason, "application/xml", error.encode())
    if service == b"ec2":
        return ProtocolRefusal(reason, "text/xml", f"<Response><Errors>{error}</Errors></Response>".encode())
    if b"x-www-form-urlencoded" in request.fields.get(b"content-type", b"") or b"Action=" in request.target:
        return ProtocolRefusal(reason, "text/xml", f"<ErrorResponse>{error}</ErrorResponse>".encode())
    body = orjson.dumps({"__type": "AccessDeniedException", "message": message})
    return ProtocolRefusal(reason, "application/json", body, b"X-Amzn-ErrorType: AccessDeniedException\r\n")

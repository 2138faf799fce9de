"""The responses that the proxy writes itself."""

import json
from http import HTTPStatus

from broker.errors import BrokerError, Refusal
from broker.proxy.framing import HeadTooLarge, Malformed
from broker.proxy.messages import Request
from broker.proxy.upstream import Unreachable

TUNNEL_OPEN = b"HTTP/1.1 200 Connection established\r\n\r\n"
# git sends its proxy password only after this challenge, on the same connection.
CHALLENGE = b'Proxy-Authenticate: Basic realm="fb"\r\n'
CLOSE = b"Connection: close\r\n"

_STATUSES = ((HeadTooLarge, 431), (Malformed, 400), (Refusal, 403), (Unreachable, 502))


class ProtocolRefusal(Refusal):
    """A refusal in the error format that the client's own protocol expects."""

    def __init__(self, message: str, content_type: str, body: bytes, headers: bytes = b"") -> None:
        super().__init__(message)
        self.content_type = content_type
        self.body = body
        self.headers = headers


def status_of(error: BrokerError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)


def error_reply(error: BrokerError, headers: bytes, request: Request | None = None, status: int = 0) -> bytes:
    status = status or status_of(error)
    message = f"fb: {'the request is malformed: ' if isinstance(error, Malformed) else ''}{error}"
    fields = request.fields if request else {}
    if isinstance(error, ProtocolRefusal):
        content_type, body, headers = error.content_type, error.body, headers + error.headers
    elif b"json" in fields.get(b"accept", b"") + fields.get(b"content-type", b""):
        # API clients show `message`, or `error.message`.
        document = {"message": message, "error": {"type": "fb_refusal", "message": message}}
        content_type, body = "application/json", json.dumps(document).encode()
    else:
        content_type, body = "text/plain; charset=utf-8", f"{message}\n".encode(errors="replace")
    whole = reply(status, content_type, body, headers)
    return whole.removesuffix(body) if request and request.method == b"HEAD" else whole


def reply(status: int, content_type: str, body: bytes, headers: bytes = b"") -> bytes:
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\nX-Content-Type-Options: nosniff\r\n"
    )
    return head.encode() + headers + b"\r\n" + body

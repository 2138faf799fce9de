"""Bytes in, messages out, on httptools. No I/O. Whatever two parsers could read differently is refused."""

from collections import deque
from typing import Any, Generic, TypeVar

import httptools

from broker.errors import BrokerError
from broker.proxy.messages import Headers, Message, Request, Response
from broker.specialising import with_own_bytecode

MAX_HEAD_BYTES = 128 * 1024
MAX_PIPELINED = 128  # Parsed, a short message takes fifty times its size.
_VERSIONS = {"1.1": b"1.1", "1.0": b"1.0"}

M = TypeVar("M", bound=Message)


class Malformed(BrokerError):
    pass


class HeadTooLarge(Malformed):
    def __init__(self) -> None:
        super().__init__(f"its headers are larger than the limit of {MAX_HEAD_BYTES // 1024} KiB")


class Reader(Generic[M]):
    """A message joins `messages` once its head is whole; its body then gathers in the message itself."""

    _parser: Any
    _message: M
    _section: Headers  # the message's headers, then its trailers
    _fields: dict[bytes, bytes]  # their index

    def __init__(self, kind: type[M]) -> None:
        self._kind = kind
        self._line = bytearray()  # of the first line: a request's target, or a response's reason
        self.messages: deque[M] = deque()
        self.error: Malformed | None = None  # what lies after the messages that were read well
        self.unparsed: bytes | None = None  # set once the stream may have switched to another protocol
        self.mid_message = False
        self._since_progress = 0
        self.restart()

    def restart(self) -> None:
        raise NotImplementedError

    def restart_after_switch(self) -> None:
        """Go on in HTTP, if the last message read had offered to switch to something else."""
        if self.unparsed is not None and not self.messages:
            rest, self.unparsed = self.unparsed, None
            self.restart()
            self.feed(rest)

    def feed(self, data: bytes) -> None:
        self._since_progress += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as switch:
            self._switched(data[switch.args[0] :])
        except httptools.HttpParserError as error:
            cause = error.__context__
            self.error = cause if isinstance(cause, Malformed) else Malformed(_reason(error))
        if self._since_progress > MAX_HEAD_BYTES:
            self.error = self.error or HeadTooLarge()

    def _switched(self, rest: bytes) -> None:
        self.unparsed = rest

    def on_message_begin(self) -> None:
        self._message = message = self._kind()
        self.mid_message, self._section, self._fields = True, message.headers, message.fields

    def on_header(self, name: bytes, value: bytes) -> None:
        self._section.append((name, value))
        self._fields[name.lower()] = value

    def _finish_head(self) -> bytes:
        """Returns what was gathered of its first line."""
        message, line = self._message, bytes(self._line)
        self._line.clear()
        if self._since_progress > MAX_HEAD_BYTES and len(line) + _size_of(message.headers) > MAX_HEAD_BYTES:
            raise HeadTooLarge
        if self.messages and len(self.messages) >= MAX_PIPELINED:
            raise Malformed(f"more than {MAX_PIPELINED} messages were sent ahead, which is the limit")
        self._since_progress = 0
        if len(message.fields) < len(message.headers):
            message.index_fields()
        try:
            message.version = _VERSIONS[self._parser.get_http_version()]
        except KeyError:
            raise Malformed("only HTTP/1.0 and HTTP/1.1 are spoken here") from None
        message.keep_alive = self._parser.should_keep_alive()
        message.chunked = b"transfer-encoding" in message.fields
        if message.chunked:
            coding = message.fields[b"transfer-encoding"].strip().lower()
            if coding != b"chunked" or message.version != b"1.1":
                raise Malformed("its Transfer-Encoding is not plain HTTP/1.1 chunked")
            self._expect_trailers(message)
        return line

    def _expect_trailers(self, message: M) -> None:
        self._message, self._section, self._fields = message, message.trailers, {}

    def on_body(self, piece: bytes) -> None:
        self._since_progress = 0
        self._message.pieces.append(piece)

    def on_message_complete(self) -> None:
        self._message.complete = True
        self.mid_message = False


@with_own_bytecode
class RequestReader(Reader[Request]):
    def __init__(self) -> None:
        self._replaying = False
        super().__init__(Request)

    def restart(self) -> None:
        self.on_url = self._line.extend
        self._parser = httptools.HttpRequestParser(self)

    def on_headers_complete(self) -> None:
        if self._replaying:
            self._line.clear()
            return
        request = self._message
        request.target = self._finish_head()
        request.method, request.upgrade = self._parser.get_method(), self._parser.should_upgrade()
        if b"," in request.fields.get(b"host", b""):
            raise Malformed("it has more than one Host")
        self.messages.append(request)

    def _switched(self, rest: bytes) -> None:
        request = self._message
        length = request.fields.get(b"content-length", b"").strip().lstrip(b"0")
        if request.method == b"CONNECT" or not (request.chunked or length):
            self.unparsed = rest
            return
        # httptools skips the body of a request that offers an upgrade, as Java's client does on every
        # plain POST. Put a new parser at the start of such a body, or it would be read as a request.
        framing = b"Transfer-Encoding: chunked" if request.chunked else b"Content-Length: %b" % length
        self.restart()
        self._replaying = True
        self._parser.feed_data(b"POST / HTTP/1.1\r\n%b\r\n\r\n" % framing)
        self._replaying = request.complete = request.upgrade = False
        self._expect_trailers(request)
        self.feed(rest)


@with_own_bytecode
class ResponseReader(Reader[Response]):
    def __init__(self) -> None:
        self.answers_head = False  # A reply to HEAD announces a body that it does not have.
        super().__init__(Response)

    def restart(self) -> None:
        self._line.clear()
        self.on_status = self._line.extend
        self._parser = httptools.HttpResponseParser(self)
        self.mid_message = False

    def on_headers_complete(self) -> None:
        response = self._message
        response.status = status = self._parser.get_status_code()
        response.reason = self._finish_head()
        response.has_body = not (self.answers_head or status < 200 or status in (204, 304))
        if not response.has_body:
            response.complete, response.chunked = True, False
        self.messages.append(response)


def _size_of(headers: Headers) -> int:
    return sum(len(name) + len(value) + 4 for name, value in headers)


def _reason(error: Exception) -> str:
    # Only llhttp's fixed phrases are quoted; httptools puts the sender's bytes into some of its own.
    return "its target is not a URL" if isinstance(error, httptools.HttpParserInvalidURLError) else str(error)

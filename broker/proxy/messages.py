"""HTTP/1 messages. Heads are always written afresh from their parts, never copied from the wire."""

from broker.specialising import with_own_bytecode

Headers = list[tuple[bytes, bytes]]


class Message:
    __slots__ = ("chunked", "complete", "fields", "headers", "keep_alive", "pieces", "trailers", "version")

    version: bytes
    chunked: bool
    keep_alive: bool

    def __init__(self) -> None:
        self.headers: Headers = []  # in their order and spelling
        self.fields: dict[bytes, bytes] = {}  # in that order too, by lower-case name
        self.pieces: list[bytes] = []  # body that has arrived and was not yet taken
        self.trailers: Headers = []
        self.complete = False

    def index_fields(self) -> None:
        """Repeats are joined by commas."""
        repeats: dict[bytes, list[bytes]] = {}
        for name, value in self.headers:
            repeats.setdefault(name.lower(), []).append(value.strip())
        self.fields = {name: b",".join(values) for name, values in repeats.items()}

    def take(self) -> bytes:
        body = b"".join(self.pieces)
        self.pieces.clear()
        return body

    def set_header(self, name: bytes, value: bytes) -> None:
        """Replace a header where it first stands, or add it at the end. Its repeats go."""
        lower, fields, headers = name.lower(), self.fields, self.headers
        if lower not in fields:
            headers.append((name, value))
        elif len(fields) == len(headers):  # Without repeats, both have it in the same place.
            at = [*fields].index(lower)
            headers[at] = (headers[at][0], value)
        else:
            at = next(at for at, (other, _) in enumerate(headers) if other.lower() == lower)
            headers[at] = (headers[at][0], value)
            self.headers = headers[: at + 1] + [one for one in headers[at + 1 :] if one[0].lower() != lower]
        fields[lower] = value

    def remove_header(self, lower: bytes) -> None:
        if self.fields.pop(lower, None) is not None:
            self.headers = [(name, value) for name, value in self.headers if name.lower() != lower]

    def head(self) -> bytes:
        raise NotImplementedError


@with_own_bytecode
class Request(Message):
    __slots__ = ("method", "target", "upgrade")

    method: bytes
    target: bytes
    upgrade: bool

    def head(self) -> bytes:
        return b"%b %b HTTP/%b\r\n%b" % (self.method, self.target, self.version, header_block(self.headers))


@with_own_bytecode
class Response(Message):
    __slots__ = ("has_body", "reason", "status")

    status: int
    reason: bytes
    has_body: bool

    @property
    def ends_with_connection(self) -> bool:
        return self.has_body and not self.chunked and b"content-length" not in self.fields

    def head(self) -> bytes:
        return b"HTTP/%b %d %b\r\n%b" % (self.version, self.status, self.reason, header_block(self.headers))


def header_block(headers: Headers) -> bytes:
    return b"\r\n".join([*map(b": ".join, headers), b"\r\n"])


def frame_body(message: Message, piece: bytes, trailers: bytes | None) -> bytes:
    """A piece of body as it goes on the wire. `trailers` is given with the last piece."""
    if not message.chunked:
        return piece
    chunk = b"%x\r\n%b\r\n" % (len(piece), piece) if piece else b""
    return chunk if trailers is None else b"%b0\r\n%b" % (chunk, trailers)

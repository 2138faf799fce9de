"""A server on loopback whose every byte a test controls. It parses with h11, not with fb's own parser."""

import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import h11
import trustme


@cache
def authority():
    """The CA of every test server."""
    return trustme.CA()


def authority_pem():
    return authority().cert_pem.bytes().decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def response(body=b"", *headers, status="200 OK"):
    lines = [f"HTTP/1.1 {status}", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode() + body


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def read_until(connection, ending):
    received = b""
    while ending not in received:
        data = connection.recv(1 << 16)
        assert data, f"the connection ended after {received[-300:]!r}"
        received += data
    return received


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


@dataclass
class Seen:
    """One request as it arrived."""

    connection: socket.socket
    parser: h11.Connection
    method: str = ""
    target: str = ""
    headers: dict = field(default_factory=dict)
    raw: bytes = b""
    trailers: list = field(default_factory=list)
    whole: bool = False
    _body: bytearray = field(default_factory=bytearray)

    def next_event(self):
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            data = self.connection.recv(1 << 18)
            self.raw += data if len(self.raw) < 1 << 18 else b""
            self.parser.receive_data(data)
        return event

    def body(self):
        while not self.whole:
            event = self.next_event()
            if isinstance(event, h11.Data):
                self._body += event.data
            else:
                self.whole, self.trailers = True, list(event.headers)
        return bytes(self._body)

    def send(self, data):
        self.connection.sendall(data)


class Server:
    """`handler(seen)` returns the bytes to answer with, or None to close the connection."""

    def __init__(self, tls=True, names=("localhost", "127.0.0.1"), issuer=None):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.host = f"localhost:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        if tls:
            (issuer or authority()).issue_cert(*names).configure_cert(self._context)
        self.reset()
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        self.seen = []
        self.connections = 0
        self.handler = lambda seen: (seen.body(), response(b"ok"))[1]

    def answer(self, reply):
        self.handler = lambda seen: (seen.body(), reply)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.settimeout(90)
                self.connections += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError, h11.RemoteProtocolError):
            if self._context:
                connection = self._context.wrap_socket(connection, server_side=True)
            with connection:
                while self._serve_one(connection):
                    pass

    def _serve_one(self, connection):
        seen = Seen(connection, h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20))
        request = seen.next_event()
        if not isinstance(request, h11.Request):
            return False
        seen.method, seen.target = request.method.decode(), request.target.decode()
        seen.headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        self.seen.append(seen)
        reply = self.handler(seen)
        if reply is not None:
            connection.sendall(reply)
        return reply is not None and seen.headers.get("connection") != "close"

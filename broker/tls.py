"""One TLS connection as a filter on bytes. No I/O.

The event loop's own TLS cannot be handed bytes that were already read, drops a server's last words
when a write fails, and keeps a quarter of a megabyte for each connection.
"""

import ssl
from contextlib import suppress

_RECORD_BYTES = 16_384


class Tls:
    def __init__(self, context: ssl.SSLContext, server_name: str | None) -> None:
        """As the client if `server_name` is given, else as the server."""
        self._incoming = ssl.MemoryBIO()
        self.outgoing = ssl.MemoryBIO()  # After `decrypt`, what TLS itself has to say: handshake and alerts.
        self._session = context.wrap_bio(self._incoming, self.outgoing, server_name is None, server_name)
        self.established = False
        self.peer_closed = False

    def decrypt(self, data: bytes) -> bytes:
        """Take bytes from the peer, during the handshake or after it. Raises ssl.SSLError."""
        incoming, read = self._incoming, self._session.read
        incoming.write(data)
        records = []
        try:
            if not self.established:
                self._session.do_handshake()
                self.established = True
            while incoming.pending and not self.peer_closed:
                records.append(record := read(_RECORD_BYTES))
                self.peer_closed = not record
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.peer_closed = True
        return b"".join(records)

    def encrypt(self, data: bytes) -> bytes:
        self._session.write(data)
        return self.outgoing.read()

    def goodbye(self) -> bytes:
        with suppress(ssl.SSLError):
            self._session.unwrap()
        return self.outgoing.read()

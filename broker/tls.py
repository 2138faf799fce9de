"""One TLS connection as a filter on bytes. No I/O.

The event loop's own TLS cannot be handed bytes that were already read, drops a server's last words
when a write fails, and keeps a quarter of a megabyte for each connection.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress

_RECORD_BYTES = 16_384


class Tls:
    def __init__(
        self, context: ssl.SSLContext, server_name: str | None, send: Callable[[bytes], None]
    ) -> None:
        """As the client if `server_name` is given, else as the server. `send` takes what is for the peer."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._send = send
        self.established = False
        self.peer_closed = False

    def decrypt(self, data: bytes | memoryview) -> bytes:
        """Take bytes from the peer, during the handshake or after it. Raises OSError."""
        incoming = self._incoming
        incoming.write(data)
        records = []
        try:
            if not self.established:
                self._session.do_handshake()
                self.established = True
            while incoming.pending:
                if not (record := self._session.read(_RECORD_BYTES)):
                    raise ssl.SSLZeroReturnError
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.peer_closed = True
        finally:
            if self._outgoing.pending:  # What TLS itself has to say: handshake and alerts.
                self._send(self._outgoing.read())
        return b"".join(records)

    def write(self, data: bytes) -> None:
        try:
            self._session.write(data)
        except ssl.SSLError:
            raise ConnectionResetError from None
        self._send(self._outgoing.read())

    def say_goodbye(self) -> None:
        with suppress(ssl.SSLError):
            self._session.unwrap()
        self._send(self._outgoing.read())

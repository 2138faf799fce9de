"""One connection, which gives up on a server that has gone silent."""

import time
from collections.abc import Generator
from typing import Any

import psycopg

from vault.postgres.address import Address, with_tls_defaults

PATIENCE_SECONDS = 2

_DEFAULTS = {
    "connect_timeout": str(PATIENCE_SECONDS),
    "tcp_user_timeout": str(PATIENCE_SECONDS * 1000),
    "keepalives_idle": "1",
    "keepalives_interval": "1",
}
# The server frees the locks of a broker that vanished or hangs, and acknowledges only what is on disk.
_SESSION = """
SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 5;
SET tcp_user_timeout = 10000; SET idle_in_transaction_session_timeout = 30000;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Silent(psycopg.OperationalError):
    pass


class Session(psycopg.Connection[tuple[Any, ...]]):
    """TCP's own timeouts miss a server that hangs while its kernel, or a proxy, still answers."""

    patience: float = PATIENCE_SECONDS

    @classmethod
    def open(cls, address: Address, application: str) -> "Session":
        fixed = {"application_name": application, "client_encoding": "UTF8"}
        parameters: dict[str, Any] = _DEFAULTS | with_tls_defaults(address) | fixed
        session = cls.connect(**parameters, autocommit=True)
        try:
            session.execute(_SESSION)
        except BaseException:
            session.close()
            raise
        return session

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The driver sends in what the socket is ready for, and at intervals that it is ready for nothing."""
        heard, ready = time.monotonic(), None
        while True:
            try:
                wanted = steps.send(ready)
            except StopIteration as end:
                return end.value
            if ready := (yield wanted):
                heard = time.monotonic()
            elif time.monotonic() - heard > self.patience:
                self.pgconn.finish()
                raise Silent("it does not answer")

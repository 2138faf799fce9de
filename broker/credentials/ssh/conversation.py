"""One connection to the agent, up to each request for a signature. Nothing here knows a private key."""

import asyncio
from collections.abc import Callable, Iterable

from broker.binding import Secret
from broker.channel import Accepted
from broker.credentials.ssh import keys, purposes, wire
from broker.credentials.ssh.wire import Session

_MAX_SESSIONS = 16


class Conversation:
    def __init__(self, channel: Accepted, secrets: Callable[[], Iterable[Secret]]) -> None:
        self._channel = channel
        self._secrets = secrets
        self._binds: list[bytes] = []

    @property
    def sessions(self) -> list[Session]:
        return list(map(Session.parse, self._binds))

    async def next_signing(self) -> bytes:
        """Answers everything else. Adding, removing and locking keys all fail."""
        while not (message := await wire.read_message(self._channel)).startswith(wire.SIGN):
            await wire.send(self._channel, self._answer(message))
            await asyncio.sleep(0)  # Else a flood of short messages keeps the loop to itself.
        return message

    def put_back(self, signing: bytes) -> None:
        """For the loan, which checks the sessions itself."""
        self._channel.unread(wire.strings(len(self._binds).to_bytes(1), *self._binds, signing))

    async def take_over(self) -> None:
        """Read what `put_back` left. Those sessions have had their answers."""
        count = int.from_bytes(await wire.read_message(self._channel))
        for _ in range(min(count, _MAX_SESSIONS)):
            self._binds.append(await wire.read_message(self._channel))

    def _answer(self, message: bytes) -> bytes:
        if message == wire.LIST:
            sessions = self.sessions
            offered = (one for one in self._secrets() if purposes.is_offered(one.binding, sessions))
            return wire.listing([(keys.blob_of(one.binding.public_key or ""), one.name) for one in offered])
        if not message.startswith(wire.BIND):
            return wire.FAILURE
        if len(self._binds) >= _MAX_SESSIONS:
            raise ConnectionAbortedError
        self._binds.append(message)
        return wire.SUCCESS

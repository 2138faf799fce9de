"""A PostgreSQL URL. The child gets one that leads to the broker, with a placeholder for the password."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from broker.binding import VARIABLE, Binding
from broker.channel import Accepted
from broker.credentials.loan import PROXY_PORT, random_text
from broker.credentials.postgres import urls, wire
from broker.credentials.postgres.relay import relay
from broker.credentials.postgres.scrubbing import MessageScrubber
from broker.credentials.postgres.server import ServerError, connected, log_in
from broker.credentials.postgres.urls import Url
from broker.credentials.served import ServedLoan
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError, Refusal
from broker.log import explain
from broker.policy.actions import Action

if TYPE_CHECKING:
    from broker.leases import Lease

# With these, a plain `psql` finds the database. A lease with several databases has none of them.
LIBPQ_VARIABLES = ("PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGDATABASE", "PGHOSTADDR", "PGSERVICE")
_CANCEL_SECONDS = 10


class PostgresLoan(ServedLoan):
    kind = "postgres"
    settings = frozenset({"role", "database", "pins", "inject_as"})
    default_port = urls.PORT

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        return Binding(used_by=("psql", "pg_dump", "pg_restore", "pgbench", "pgcli"))

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        return TokenLoan.from_input(typed.strip()).strip()

    @classmethod
    def completed(cls, binding: Binding, value: bytes) -> Binding:
        url = Url.parse(value)
        return replace(
            binding.changed({"hosts": [url.address]}), role=url.user, database=url.database or None
        )

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        if not VARIABLE.fullmatch(binding.variable or name):
            raise BrokerError(f"{name!r} cannot be a variable's name; use letters, digits and _")

    def new_placeholders(self) -> dict[str, str]:
        return {"password": random_text(32)}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        url, password = self._url, self.placeholders["password"]
        for_libpq = ("127.0.0.1", PROXY_PORT, url.user, password, url.database or None, None, None)
        return {
            **dict(zip(LIBPQ_VARIABLES, for_libpq, strict=True)),
            self.secret.variable: url.for_child(password, f"127.0.0.1:{PROXY_PORT}"),
        }

    def stand_ins(self) -> dict[bytes, bytes]:
        url = self._url
        return {url.password.encode(): self.placeholders["password"].encode()} if url.can_be_scrubbed else {}

    async def serve(self, channel: Accepted, lease: "Lease") -> None:
        """The channel starts with a start-up packet, whose sender has been let in, or a cancel request."""
        with lease.serving(channel, self):
            try:
                packet = await wire.read_opening(channel)
                if packet.startswith(wire.CANCEL):
                    await self._cancel(packet, lease)
                else:
                    await self._relay(packet, channel, lease)
            except BrokerError as error:
                channel.write(wire.fatal(error))

    async def _relay(self, packet: bytes, channel: Accepted, lease: "Lease") -> None:
        services, url = self.lender.services, self._url
        record = self.new_record(lease, "POSTGRES") | {"host": f"{url.user}@{url.address}"}
        actions = [Action.connection(url.origin.host, url.origin.port, public=True)]
        with self.recording_denial(record):
            parameters = self._checked(wire.parameters_of(packet))
            record["path"] = "/" + parameters[b"database"][:64].decode(errors="replace")
            seq = await self.permit(lease, actions, record)
        lease.connections[channel] = actions
        scrubber = MessageScrubber(lambda: lease.mask_of(self.secret.name))
        logged_in = False
        try:
            async with connected(services, url) as server:
                await log_in(server, url, parameters)
                services.audit.note("outcome", {"status": "logged in"}, about=seq)
                logged_in = True
                await relay(channel, server, scrubber.feed)
        except Exception as unexpected:
            error = explain(unexpected)
            services.audit.note("outcome", {"error": str(error)}, about=seq)
            if isinstance(error, ServerError):
                channel.write(scrubber.feed(wire.message(b"E", error.body)))
            elif not logged_in:
                raise error from None
        finally:
            if scrubber.count:
                services.audit.note("outcome", {"scrubbed": scrubber.count}, about=seq)

    def _checked(self, asked: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """The client's user is ignored, so that a running command follows a new version to another role."""
        url, name = self._url, self.secret.name
        database = asked.get(b"database") or (url.database or url.user).encode()
        if url.database and database != url.database.encode():
            raise Refusal(f"{name} is for the database {url.database} alone")
        if b"replication" in asked:
            raise Refusal(f"{name} is not lent for replication, which reads every database and its passwords")
        return asked | {b"database": database}

    async def _cancel(self, packet: bytes, lease: "Lease") -> None:
        """It carries no value, and the server checks its key. It counts against no limit."""
        services = self.lender.services
        record = {**lease.caller.who, "secrets": [self.secret.name], "host": self._url.address}
        await services.audit.write("cancel", record | {"decision": "allow"})
        async with connected(services, self._url) as server, asyncio.timeout(_CANCEL_SECONDS):
            server.write(wire.opening(packet))
            await server.read()  # Its end tells the client that a later query is safe from this request.

    @cached_property
    def _url(self) -> Url:
        return Url.parse(self.secret.value)

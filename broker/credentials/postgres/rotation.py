"""Giving a role a new password. It is sealed in a journal first, so a cut-off rotation can be resumed."""

import asyncio
import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from broker import secret_changes
from broker.binding import Secret, state_document
from broker.channel import Channel
from broker.core import Broker
from broker.credentials.loan import random_text
from broker.credentials.postgres import wire
from broker.credentials.postgres.server import ServerError, connected, log_in
from broker.credentials.postgres.urls import Url, with_password
from broker.errors import BrokerError

_WRONG_PASSWORD = "28P01"
_SECONDS = 60


async def rotate(broker: Broker, secret: Secret) -> str:
    journal = state_document(secret.name)
    unfinished = await asyncio.to_thread(broker.documents.read, journal, b"")
    resumed = bool(unfinished) and with_password(unfinished, "x") == with_password(secret.value, "x")
    new = (
        unfinished if resumed and unfinished != secret.value else with_password(secret.value, random_text(40))
    )
    await asyncio.to_thread(broker.documents.put, journal, new)
    try:
        async with _session(broker, secret, secret.value) as server:
            # The server gets a verifier, so the password is in none of its logs.
            verifier = await asyncio.to_thread(_verifier, Url.parse(new).password)
            server.write(wire.message(b"Q", b"ALTER ROLE SESSION_USER PASSWORD '%b'\0" % verifier))
            await _until_ready(server)
    except ServerError as error:
        if not (resumed and error.code == _WRONG_PASSWORD):  # An earlier run may have got this far.
            raise
    try:
        async with _session(broker, secret, new):
            pass
    except BrokerError as error:
        raise BrokerError(f"the new password does not log in yet ({error}); run this again") from None
    stored = await secret_changes.set_secret(broker, secret.name, secret.kind, {}, new)
    await asyncio.to_thread(broker.documents.put, journal, b"")
    return f"The role {secret.binding.role} has a new password, stored as version {stored.version}."


@asynccontextmanager
async def _session(broker: Broker, secret: Secret, value: bytes) -> AsyncIterator[Channel]:
    services, url = broker.services(), Url.parse(value)
    record = {"program": "fb secret rotate", "secrets": [secret.name], "host": url.address}
    await services.audit.write("postgres login", record | {"decision": "allow"})
    try:
        async with asyncio.timeout(_SECONDS), connected(services, url) as server:
            await log_in(server, url, {b"database": (url.database or "postgres").encode()})
            await _until_ready(server)
            yield server
            server.write(wire.message(b"X", b""))
    except OSError:
        raise BrokerError(f"{url.address} stopped answering; run this again") from None


async def _until_ready(server: Channel) -> None:
    while (answer := await wire.read_message(server))[0] != b"Z":
        if answer[0] == b"E":
            raise ServerError(answer[1])


def _verifier(password: str) -> bytes:
    import scramp  # type: ignore[import-untyped]

    *parts, iterations = scramp.ScramMechanism("SCRAM-SHA-256").make_auth_info(password)
    salt, stored_key, server_key = map(base64.b64encode, parts)
    return b"SCRAM-SHA-256$%d:%b$%b:%b" % (iterations, salt, stored_key, server_key)

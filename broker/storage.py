"""Opening a home's vault and audit log, and turns that hold across every broker on them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, cast

from broker.home import Home
from broker.log import log
from vault.audit import RESET_HINT, AuditStore
from vault.database import LOG_PRAGMAS, Database
from vault.errors import Unreachable
from vault.sql import SqlDatabase
from vault.store import Vault

if TYPE_CHECKING:
    from vault.postgres.audit import LaneStore
    from vault.postgres.connection import Session
    from vault.postgres.database import Postgres

AUDIT_KEY = "audit-key"
USER_HOME = "user-home"
_TURN_POLL_SECONDS = 0.02
_RECONNECT_SECONDS = 1

_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


def is_local(document: str) -> bool:
    """Whether it describes one machine, so that a shared vault does not hold it."""
    return document in (USER_HOME, "threads", "leases") or document.startswith("desk ")


def open_vault(home: Home) -> Vault:
    """A shared one opens even while its database is down."""
    if not home.is_shared:
        return Vault.open(Path(home.vault))
    from broker.shared_vault import Joined, JoinedVault

    return JoinedVault(home, Joined.read(home))


def open_log(home: Home) -> SqlDatabase:
    """For reading, which needs no key."""
    if not home.is_shared:
        return Database(Path(home.audit), LOG_PRAGMAS, RESET_HINT)
    from broker.shared_vault import Joined

    return Joined.read(home).log(home)


def open_audit_store(home: Home, key: bytes) -> "AuditStore | LaneStore":
    if not home.is_shared:
        return AuditStore(Path(home.audit), key)
    from broker.shared_vault import Joined
    from vault.postgres.audit import LaneStore

    return LaneStore(Joined.read(home).log(home), key)


async def once_reachable(action: Callable[[], Awaitable[None]]) -> None:
    """Try until the database answers."""
    said = ""
    while True:
        try:
            return await action()
        except Unreachable as error:
            if said != (said := str(error)):
                log.error("%s; trying again", said)
        await asyncio.sleep(_RECONNECT_SECONDS)


@asynccontextmanager
async def exclusively(vault: Vault, name: str) -> AsyncIterator[None]:
    """One at a time for each name. What was read before the turn may be out of date."""
    among_brokers = (
        _advisory_lock(cast("Postgres", vault.database), name) if vault.is_shared else nullcontext()
    )
    async with _turns[name], among_brokers:
        yield


@asynccontextmanager
async def _advisory_lock(database: "Postgres", name: str) -> AsyncIterator[None]:
    """On a connection of its own, so that closing that, or dying, is all it takes to let go."""
    deadline = time.monotonic() + database.wait_seconds
    session: Session | None = None

    def attempt() -> bool:
        nonlocal session
        with database.explained():
            session = session or database.connect()
            return database.try_turn(session, name)

    def let_go(ended: asyncio.Future[bool]) -> None:
        ended.exception()  # Nobody else asks for it after a cancellation.
        if session:
            session.close()

    loop = asyncio.get_running_loop()
    try:
        while not await asyncio.shield(running := loop.run_in_executor(None, attempt)):
            if time.monotonic() > deadline:
                raise database.busy()
            await asyncio.sleep(_TURN_POLL_SECONDS)
        yield
    finally:
        running.add_done_callback(let_go)  # A cancelled caller leaves its thread at work.

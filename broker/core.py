"""The running broker: its vault, and whether that is locked."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from broker import VERSION, parking
from broker.door.wire import build
from broker.home import Home
from broker.log import explain, log
from broker.proxy.listener import Proxy
from broker.services import LOCKED, Loaded, Services
from broker.storage import exclusively, once_reachable
from vault import key_file
from vault.documents import Documents
from vault.errors import Damaged, Locked, Unreachable, VaultError
from vault.secrets import Secrets
from vault.slots import KEY_FILE, KEYRING, KMS, Slot, SlotKey
from vault.store import Vault

if TYPE_CHECKING:
    from broker.team.replica import Replica


class Broker:
    def __init__(self, home: Home, vault: Vault, proxy_port: int, serves_devices: bool = False) -> None:
        self.home = home
        self.vault = vault
        self.secrets = Secrets(vault)
        self.documents = Documents(vault)
        self.build = build()
        self.proxy_port = proxy_port
        self.proxy = Proxy(self.services)
        self.stop_requested = asyncio.Event()
        self.serves_devices = serves_devices
        self.turn = asyncio.Lock()  # to touch the vault's copy in memory
        self._replica: Replica | None = None
        self.admin_sessions: dict[str, float] = {}
        self._services: Services | None = None
        self._why_locked = ""

    def services(self) -> Services:
        if self._services is None:
            raise VaultError(self._why_locked or str(Locked()))
        return self._services

    def replica(self) -> "Replica":
        self.services()
        assert self._replica
        return self._replica

    @property
    def changing(self) -> AbstractAsyncContextManager[None]:
        """Held across a change to the vault and to its copy in memory, so that the two agree."""
        return self._changing()

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        async with exclusively(self.vault, "change"), self.turn:
            if self._replica:
                await self._replica.catch_up()
            yield

    async def catch_up(self) -> None:
        if self._replica:
            async with self.turn:
                await self._replica.catch_up()

    @property
    def is_locked(self) -> bool:
        return self._services is None

    @property
    def was_locked_on_purpose(self) -> bool:
        return os.path.exists(self.home.locked_marker)

    def status(self) -> dict[str, Any]:
        return {
            "running": True,
            "pid": os.getpid(),
            "uid": os.getuid(),
            "version": VERSION,
            "locked": self.is_locked,
            "leases": len(self._services.leases) if self._services else 0,
            "proxy_port": self.proxy_port,
        }

    async def start(self, unlock: Callable[["Broker"], Awaitable[None]]) -> None:
        """With the database down, the broker starts locked and keeps trying."""
        try:
            await unlock(self)
        except Unreachable as error:
            self._why_locked = str(error)
            self._starting = asyncio.create_task(self._start_later(unlock))

    async def _start_later(self, unlock: Callable[["Broker"], Awaitable[None]]) -> None:
        outage = self._why_locked
        try:
            await once_reachable(lambda: unlock(self))
        except Exception as error:
            self._why_locked = str(explain(error))
            log.error("the vault stays locked: %s", self._why_locked)
        if self._why_locked == outage:
            self._why_locked = ""

    async def unlock_by_itself(self) -> None:
        if self.was_locked_on_purpose:
            return
        slots = await asyncio.to_thread(self.vault.slots)
        for slot in sorted(slots, key=lambda slot: slot.kind == KMS):  # The network comes last.
            try:
                if key := await asyncio.to_thread(key_at_hand, slot):
                    await self.unlock(key, by_itself=True)
                    return
            except Unreachable:
                raise
            except VaultError as error:
                locked = f"{Locked()} (its {slot.kind} slot did not open it: {error})"
                self._why_locked = str(error) if isinstance(error, Damaged) else locked
                log.warning("slot %s did not open the vault: %s", slot.id, error)

    async def unlock(self, key: SlotKey, *, by_itself: bool = False) -> None:
        async with self.turn:
            if not self.is_locked:
                await asyncio.to_thread(self.vault.prove, key)
                return
            await asyncio.to_thread(self.vault.unlock, key)
            try:
                # Anyone can remove the marker, so it is the sealed word that counts.
                sealed_shut = await asyncio.to_thread(self.documents.read, LOCKED, b"")
                if sealed_shut and by_itself:
                    self.vault.lock()
                    self._mark_locked()
                    return
                loaded = await asyncio.to_thread(Loaded.read, self.home, self.vault)
                if sealed_shut:
                    await asyncio.to_thread(self.documents.put, LOCKED, b"")
                Path(self.home.locked_marker).unlink(missing_ok=True)
                self._services = Services(self.home, loaded, self.proxy_port)
            except BaseException:
                self.vault.lock()
                raise
            self._why_locked = ""
            if self.serves_devices or self.vault.is_shared:
                from broker.team.replica import Replica

                self._replica = Replica(self, self._services)
            self._services.audit.note("broker", {"action": "unlock", "slot": key.kind})

    async def lock(self) -> None:
        """Lock until `fb unlock`, across restarts too."""
        try:
            self._mark_locked()
        finally:
            await self.close("lock")

    def _mark_locked(self) -> None:
        Path(self.home.locked_marker).touch()

    async def close(self, action: str) -> None:
        """Put the leases aside and forget every key. Nothing that fails on the way prevents that."""
        async with self.turn:
            services, self._services = self._services, None
            if self._replica:
                self._replica.close()
                self._replica = None
            self.admin_sessions.clear()
            if services is None:
                return
            try:
                if action == "lock":
                    await asyncio.to_thread(self.documents.put, LOCKED, b"1")
            except Exception as error:
                log.error("only %s keeps the vault locked: %s", self.home.locked_marker, explain(error))
            try:
                if services.leases:
                    self.documents.put(parking.DOCUMENT, parking.park(services.leases))
            except Exception as error:
                log.error("running commands lose their leases: %s", explain(error))
            services.close()
            self.vault.lock()
            await asyncio.sleep(0.001)  # The requests that were just ended record their outcomes.
            services.audit.note("broker", {"action": action})
            services.audit.close()


def key_at_hand(slot: Slot) -> SlotKey | None:
    if slot.kind == KEY_FILE:
        return key_file.read(Path(str(slot.unverified_parameters().get("path"))))
    if slot.kind == KEYRING:
        from vault import os_keyring  # Slow to import, and many vaults have no such slot.

        return os_keyring.read(slot.unverified_parameters())
    if slot.kind == KMS:
        from vault import kms

        return kms.read(slot.unverified_parameters())
    return None

"""Following what other replicas write. A replica that cannot tell whether it is up to date refuses."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, cast

import orjson

from broker import secret_changes
from broker.config import Config
from broker.errors import BrokerError
from broker.log import explain, log
from broker.permissions import changes, rulebook
from broker.services import CONFIG, LOCKED, Services
from broker.team import board, devices
from broker.team.board import Board, Changes
from broker.team.devices import Devices
from broker.team.mirror import Mirror
from broker.team.visitors import Visitors

if TYPE_CHECKING:
    from broker.core import Broker
    from broker.shared_audit import SharedAudit

_POLL_SECONDS = 0.2
_FRESH_SECONDS = 0.8  # so that a revocation holds everywhere within a second
_PATIENCE_SECONDS = 3
_ADOPTION_RETRY_SECONDS = 5


class Replica:
    def __init__(self, broker: "Broker", services: Services) -> None:
        self._broker = broker
        self._services = services
        self._mirror = Mirror(services.gate, f"host {os.uname().nodename}: ")
        self._counters: tuple[object, object] = (None, None)
        self._versions: dict[str, int] = {}
        self._checked = float("-inf")
        self._problem = ""
        self._polled = asyncio.Event()
        self._writing = asyncio.Lock()
        self.changed = asyncio.Event()  # replaced each time that it is set
        self.devices = Devices(b"")
        self.board = Board()
        self.visitors = Visitors(services)
        if services.vault.is_shared:
            cast("SharedAudit", services.audit).replica = self
        self._tasks = [asyncio.create_task(self._follow()), asyncio.create_task(self._share())]

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self.visitors.hang_up(lambda _device: True)

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._checked < _FRESH_SECONDS

    async def require_fresh(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.is_fresh:
            try:
                await asyncio.wait_for(self._polled.wait(), deadline - time.monotonic())
            except TimeoutError:
                self._lose("the database does not answer")
            if self._problem:
                raise BrokerError(f"the broker cannot check its rules, so nothing is lent: {self._problem}")

    async def catch_up(self) -> None:
        """Call it while holding the broker's turn."""
        broker = self._broker
        counters = await asyncio.to_thread(broker.vault.counters)
        if counters[0] != self._counters[0]:
            secret_changes.follow(self._services, await asyncio.to_thread(broker.secrets.current))
        if counters[1] != self._counters[1]:
            versions = await asyncio.to_thread(broker.documents.versions)
            for name in (LOCKED, CONFIG, rulebook.DOCUMENT, devices.DOCUMENT, board.DOCUMENT):
                if versions.get(name) != self._versions.get(name):
                    await self._take(name)
            self._versions = versions
        if counters != self._counters:
            self._counters = counters
            self.changed.set()
            self.changed = asyncio.Event()

    async def edit_devices(self, edit: Callable[[Devices], None]) -> None:
        await self._update(devices.DOCUMENT, partial(devices.edited, edit))

    async def post(self, news: Changes) -> None:
        await self._update(board.DOCUMENT, partial(board.edited, lambda _: news, time.time()))

    async def _update(self, name: str, edit: Callable[[bytes], bytes]) -> None:
        async with self._writing:  # Else writers that wait for the database take all threads from `_follow`.
            await asyncio.to_thread(self._broker.documents.update, name, edit, b"")
        async with self._broker.turn:
            await self.catch_up()

    async def _take(self, name: str) -> None:
        services, documents = self._services, self._broker.documents
        if name == rulebook.DOCUMENT:
            if (await asyncio.to_thread(documents.versions))[name] != services.gate.rulebook.version:
                await changes.put_in_force(
                    services, await asyncio.to_thread(rulebook.Rulebook.read, documents)
                )
            return
        stored = await asyncio.to_thread(documents.read, name, b"")
        if name == LOCKED and stored:
            self._locking = asyncio.create_task(self._broker.close("lock of another replica"))
        elif name == CONFIG:
            services.reconfigure(await asyncio.to_thread(Config, orjson.loads(stored)))
        elif name == devices.DOCUMENT:
            before, self.devices = self.devices, await asyncio.to_thread(Devices, stored)
            self.visitors.hang_up(
                lambda device: self.devices.by_name.get(device) != before.by_name.get(device)
            )
        elif name == board.DOCUMENT:
            self.board = await asyncio.to_thread(board.parsed, stored)
            self._mirror.incoming(self.board)
            await services.gate.settle_decided()

    async def _follow(self) -> None:
        while True:
            started = time.monotonic()
            try:
                # Without the turn if nothing changed: a key rotation holds that for long.
                if await asyncio.to_thread(self._broker.vault.counters) != self._counters:
                    async with self._broker.turn:
                        await self.catch_up()
                if self._problem:
                    log.info("the database answers again")
                self._checked, self._problem = started, ""
                self.visitors.sweep(self.devices)
            except Exception as error:
                self._lose(str(explain(error)))
            self._polled.set()
            self._polled = asyncio.Event()
            await asyncio.sleep(max(0, started + _POLL_SECONDS - time.monotonic()))

    def _lose(self, problem: str) -> None:
        """A revocation could no longer reach open connections, so they end."""
        was_lost, self._checked, self._problem = self._problem, float("-inf"), problem
        if was_lost:  # Nothing has begun since, and those who wait are told why.
            return
        log.error("refusing all requests: %s", problem)
        for lease in self._services.leases:
            for connection, actions in list(lease.connections.items()):
                if actions:
                    connection.hang_up()

    async def _share(self) -> None:
        queue, retry_at = self._services.gate.approvals, 0.0
        while True:
            await queue.change_after(queue.revision, _POLL_SECONDS)
            if news := self._mirror.outgoing():
                try:
                    await self.post(news)
                except Exception as error:
                    log.warning("approvals are not shared yet: %s", explain(error))
                    continue
                self._mirror.sent(news)
            if news or (self._mirror.is_behind and time.monotonic() > retry_at):
                retry_at = time.monotonic() + _ADOPTION_RETRY_SECONDS
                self._mirror.incoming(self.board)

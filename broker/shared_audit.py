"""Writing the audit log to PostgreSQL. A thread commits; what arrives meanwhile shares the next commit."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from broker.audit import NOTE_SECONDS, PRUNE_STEP, Audit, Waiting
from broker.log import explain, log
from vault.chain import Entry
from vault.postgres.audit import LaneStore

if TYPE_CHECKING:
    from broker.team.replica import Replica

_USES = frozenset({"request", "lease", "injection", "presign"})
_PRUNE_SECONDS = 1
_PRUNE_RETRY_SECONDS = 60
_RETRY_SECONDS = 1
_MAX_KEPT_NOTES = 10_000


class SharedAudit(Audit):
    store: LaneStore
    replica: "Replica | None" = None

    def __init__(self, store: LaneStore, max_records: int) -> None:
        super().__init__(store, max_records, store.append)
        self._writer = ThreadPoolExecutor(1, "audit")
        self._pruner = ThreadPoolExecutor(1, "audit pruning")
        self._under_way: asyncio.Future[int] | None = None
        self._next_pruning = 0.0

    def write(self, event: str, fields: Mapping[str, Any]) -> asyncio.Future[int]:
        """No record, no use. So this is where a replica that may have missed a revocation stops every use."""
        if event in _USES and self.replica and not self.replica.is_fresh:
            return asyncio.create_task(self._write_once_fresh(self.replica, event, fields))
        return super().write(event, fields)

    async def _write_once_fresh(self, replica: "Replica", event: str, fields: Mapping[str, Any]) -> int:
        await replica.require_fresh()  # Catching up ends the connections that a change forbids.
        return await super().write(event, fields)

    def flush(self) -> None:
        self._keep_gathered()

    async def flushed(self) -> None:
        for _ in range(2):  # The commit under way, then the one with what is waiting now.
            self.flush()
            if self._under_way:
                await asyncio.wait([self._under_way])

    def close(self) -> None:
        """The process does not end before the writer has."""
        if self._entries:
            self._start_commit()
        self._closed = True
        self._writer.submit(self._finish)
        self._writer.shutdown(wait=False)

    def _keep_gathered(self) -> None:
        """Start a commit, unless one is under way: its end starts the next."""
        if self._closed:
            super()._keep_gathered()
        elif self._entries and not self._under_way:
            self._start_commit()

    def _finish(self) -> None:
        self._pruner.shutdown()
        self.store.close()

    def _start_commit(self) -> None:
        entries, waiting = self._take()
        self._under_way = self._loop.run_in_executor(self._writer, self._append, entries)
        self._under_way.add_done_callback(partial(self._committed, entries, waiting))

    def _committed(self, entries: list[Entry], waiting: Waiting, commit: asyncio.Future[int]) -> None:
        self._under_way = None
        if error := commit.exception():
            self._refuse(waiting, error)
            self._keep_notes(entries, waiting)
        else:
            self._acknowledge(waiting, commit.result())
            if not self._closed and time.monotonic() > self._next_pruning:
                self._next_pruning = float("inf")
                self._pruner.submit(self._prune)
        if self._waiting:
            self.flush()
        elif self._entries and not self._timer:  # A commit of notes alone would hold up the next requests.
            self._flush_after(_RETRY_SECONDS if error else NOTE_SECONDS)

    def _keep_notes(self, entries: list[Entry], waiting: Waiting) -> None:
        """They tell of what has happened already, so they wait for the database to come back."""
        refused = {position for position, _ in waiting}
        notes = [entry for position, entry in enumerate(entries) if position not in refused]
        self._entries += notes[:_MAX_KEPT_NOTES]

    def _prune(self) -> None:
        try:
            while not self._closed and self.store.prune_to(self.max_records, PRUNE_STEP):
                pass
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS
        except Exception as error:
            log.error("cannot prune the audit log: %s", explain(error))
            self._next_pruning = time.monotonic() + _PRUNE_RETRY_SECONDS
